//! The worker thread's connection to the daemon. It buffers at most one message, and none while it is disconnected.

use crate::{SharedState, accounts, zmtp};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than `RECONNECT_INTERVAL`, because each attempt reads the system's whole TCP table.
const REJECTED_RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
const IO_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(PartialEq)]
enum ConnectError {
    NotAccepted,
    /// The account check or the handshake failed for the given reason.
    Rejected(String),
}

pub struct Connection {
    address: SocketAddr,
    allowed_accounts: Vec<String>,
    state: Arc<SharedState>,
    stream: Option<PollingStream>,
    next_attempt_at: Instant,
    logged_error: Option<ConnectError>,
}

impl Connection {
    pub fn new(address: SocketAddr, allowed_accounts: Vec<String>, state: Arc<SharedState>) -> Self {
        Self { address, allowed_accounts, state, stream: None, next_attempt_at: Instant::now(), logged_error: None }
    }

    pub fn is_connected(&self) -> bool {
        self.stream.is_some()
    }

    /// Connects if disconnected and an attempt is due. Returns true if this call established a connection.
    pub fn try_reconnect(&mut self) -> bool {
        if self.is_connected() || Instant::now() < self.next_attempt_at || self.state.is_shut_down.load(Relaxed) {
            return false;
        }
        let result = self.open_stream();
        let is_rejected = matches!(result, Err(ConnectError::Rejected(_)));
        self.next_attempt_at =
            Instant::now() + if is_rejected { REJECTED_RECONNECT_INTERVAL } else { RECONNECT_INTERVAL };
        match result {
            Ok(stream) => {
                log::info!("Wearer tap reached the daemon.");
                (self.stream, self.logged_error) = (Some(stream), None);
            }
            Err(error) => self.log_new_error(error),
        }
        self.is_connected()
    }

    /// Returns true if `frame` was written to the socket. If the daemon is stalled, blocks until `is_shut_down` is
    /// set: reconnecting would only fill another receive buffer with stale samples.
    pub fn send_frame(&mut self, frame: &[u8]) -> bool {
        if self.stream.take_if(|stream| zmtp::write_message(stream, frame).is_err()).is_some() {
            log::info!("Wearer tap lost the daemon, and drops samples until it reconnects.");
        }
        self.is_connected()
    }

    /// Writes nothing before the peer's account has been checked.
    fn open_stream(&self) -> Result<PollingStream, ConnectError> {
        let mut stream = PollingStream::connect(self.address, &self.state).map_err(|_| ConnectError::NotAccepted)?;
        // The peer's socket has no owner until it is accepted, which its first byte proves. A silent peer is checked
        // after the timeout.
        stream.deadline = Some(Instant::now() + HANDSHAKE_TIMEOUT);
        let is_silent =
            stream.retry_io(|socket| socket.peek(&mut [0])).is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        self.check_peer_account(&stream.socket, is_silent)?;
        stream.deadline = Some(Instant::now() + HANDSHAKE_TIMEOUT);
        zmtp::perform_handshake(&mut stream).map_err(|error| {
            ConnectError::Rejected(format!(
                "the handshake failed ({error}). The listener is not a Wearer daemon, is stalled, or lacks this \
                 account in its allowed_accounts setting"
            ))
        })?;
        stream.deadline = None;
        Ok(stream)
    }

    fn check_peer_account(&self, socket: &TcpStream, is_silent: bool) -> Result<(), ConnectError> {
        Err(ConnectError::Rejected(match accounts::find_peer_account(socket) {
            Ok(Some(account)) if account.is_allowed(&self.allowed_accounts) => return Ok(()),
            Ok(Some(account)) => format!(
                "the listener belongs to another account, {:?}. Give your own daemon another port and set \
                 WEARER_TAP_ADDRESS, or add that account to WEARER_TAP_ALLOWED_ACCOUNTS",
                account.get_display_name()
            ),
            // A starting daemon binds its port before it accepts connections.
            Ok(None) if is_silent => return Err(ConnectError::NotAccepted),
            Ok(None) => "the listener closed the connection. A Wearer daemon does that if this account is neither its \
                         own nor in its allowed_accounts setting"
                .into(),
            Err(error) => format!("the listener's account cannot be determined: {error}"),
        }))
    }

    fn log_new_error(&mut self, error: ConnectError) {
        if self.logged_error.as_ref() == Some(&error) || self.state.is_shut_down.load(Relaxed) {
            return;
        }
        match &error {
            ConnectError::NotAccepted => {
                log::info!("Wearer tap is waiting for the daemon, and drops samples until it connects.");
            }
            ConnectError::Rejected(reason) => log::warn!("Wearer tap sends nothing to {}: {reason}.", self.address),
        }
        self.logged_error = Some(error);
    }
}

/// A TCP stream that blocks until `deadline` or `is_shut_down`. It polls a non-blocking socket, because a socket
/// timeout leaves a Windows socket in an undefined state.
struct PollingStream {
    socket: TcpStream,
    deadline: Option<Instant>,
    state: Arc<SharedState>,
}

impl PollingStream {
    fn connect(address: SocketAddr, state: &Arc<SharedState>) -> io::Result<Self> {
        let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, deadline: None, state: Arc::clone(state) })
    }

    fn retry_io(&self, mut operation: impl FnMut(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match operation(&self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.state.is_shut_down.load(Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                return Err(ErrorKind::TimedOut.into());
            }
            thread::sleep(IO_POLL_INTERVAL);
        }
    }
}

impl Read for PollingStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_io(|mut socket| socket.read(buffer))
    }
}

impl Write for PollingStream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.retry_io(|mut socket| socket.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
