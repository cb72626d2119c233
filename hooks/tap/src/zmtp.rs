//! The PUSH side of ZMTP 3.0 with the NULL mechanism (https://rfc.zeromq.org/spec/23/).
//!
//! The tap must own its TCP socket, to check the peer's account and to get backpressure. The `zeromq` crate hides the
//! socket and queues 100,000 messages per peer, and a failed assertion in libzmq would abort SteamVR.

use std::io::{self, Read, Write};

const GREETING_LENGTH: usize = 64;
/// The signature, the version and the mechanism. The rest of the greeting is zero.
const GREETING_PREFIX: &[u8] = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x00NULL";
const READY_BODY: &[u8] = b"\x05READY\x0bSocket-Type\0\0\0\x04PUSH";
const PULL_PROPERTY: &[u8] = b"\x0bSocket-Type\0\0\0\x04PULL";
const LONG_FLAG: u8 = 2;
const COMMAND_FLAG: u8 = 4;

/// Exchanges greetings and READY commands. Fails unless the peer is a PULL socket that accepts the connection.
pub fn perform_handshake(stream: &mut (impl Read + Write)) -> io::Result<()> {
    let mut greeting = GREETING_PREFIX.to_vec();
    greeting.resize(GREETING_LENGTH, 0);
    stream.write_all(&greeting)?;
    let mut peer_greeting = [0; GREETING_LENGTH];
    stream.read_exact(&mut peer_greeting)?;
    if !matches!(peer_greeting, [0xff, _, _, _, _, _, _, _, _, 0x7f, 3..=0xff, _, b'N', b'U', b'L', b'L', 0, ..]) {
        return Err(io::Error::other("the greeting is not ZMTP 3 with the NULL mechanism"));
    }
    stream.write_all(&encode_frame(COMMAND_FLAG, READY_BODY))?;
    let mut header = [0; 2];
    stream.read_exact(&mut header)?;
    let [flags, length] = header;
    let mut body = vec![0; length.into()];
    stream.read_exact(&mut body)?;
    let is_pull = body.windows(PULL_PROPERTY.len()).any(|property| property.eq_ignore_ascii_case(PULL_PROPERTY));
    if flags == COMMAND_FLAG && body.starts_with(b"\x05READY") && is_pull {
        Ok(())
    } else {
        Err(io::Error::other("the reply is not the READY command of a PULL socket"))
    }
}

/// Writes `body` as a message of one frame.
pub fn write_message(stream: &mut impl Write, body: &[u8]) -> io::Result<()> {
    stream.write_all(&encode_frame(0, body))
}

fn encode_frame(flags: u8, body: &[u8]) -> Vec<u8> {
    match u8::try_from(body.len()) {
        Ok(length) => [&[flags, length], body].concat(),
        Err(_) => [[flags | LONG_FLAG].as_slice(), &(body.len() as u64).to_be_bytes(), body].concat(),
    }
}
