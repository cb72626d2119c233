//! Measures the latency of one full sample on ALVR's tracking thread: `cargo run --release --example benchmark`.
//!
//! Samples are sent at `RATE_HZ`, so that CPU caches are as cold as in use. Exits with 1 at `MAX_P99_LATENCY`.

use std::hint::black_box;
use std::io::{self, Write};
use std::net::TcpListener;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};
use wearer_tap::{Config, Device, Face, Gaze, JOINT_COUNT, Sample, Tap};

const MAX_P99_LATENCY: Duration = Duration::from_micros(20);
const RATE_HZ: u32 = 360;
const SAMPLE_COUNT: usize = 3600;

fn create_full_sample(value: f32) -> Sample {
    let device = Some(Device { pose: [value; 7], velocity: Some([value; 6]) });
    Sample {
        time: Duration::ZERO,
        had_packet_loss: false,
        head: device,
        controllers: [device; 2],
        eyes: [Some(Gaze::StageSpace([value; 4])); 2],
        may_have_combined_gaze: true,
        hands: [Some([[value; 7]; JOINT_COUNT]); 2],
        face: Face::from_weights(&[value; 70]),
    }
}

/// Starts a mock PULL socket, which reads only if `is_reading` is true, and returns its address.
fn start_receiver(is_reading: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("failed to bind a port");
    let address = format!("tcp://{}", listener.local_addr().expect("no local address"));
    thread::spawn(move || -> io::Result<u64> {
        let (mut stream, _) = listener.accept()?;
        let mut handshake = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x00NULL".to_vec();
        handshake.resize(64, 0);
        handshake.extend(b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PULL");
        stream.write_all(&handshake)?;
        if !is_reading {
            thread::sleep(Duration::MAX);
        }
        io::copy(&mut stream, &mut io::sink())
    });
    address
}

fn measure_p99(daemon_state: &str, address: &str) -> Duration {
    let config = Config::parse("on", address).expect("invalid address").expect("tap is off");
    let mut tap = Tap::start(config, "benchmark").expect("failed to start the worker");
    let mut measure_send = |_| {
        thread::sleep(Duration::from_secs(1) / RATE_HZ);
        let start = Instant::now();
        tap.send_sample(create_full_sample(black_box(0.5)));
        start.elapsed()
    };
    let mut latencies: Vec<_> = (0..SAMPLE_COUNT).map(&mut measure_send).collect();
    latencies.sort();
    let (median, p99) = (latencies[SAMPLE_COUNT / 2], latencies[SAMPLE_COUNT * 99 / 100]);
    let counts = tap.finish_stream().expect("the worker panicked");
    println!("daemon {daemon_state:8} median {median:>8.1?}  p99 {p99:>8.1?}  {counts:?}");
    p99
}

fn main() -> ExitCode {
    // The listener reserves the port and never completes a handshake.
    let listener = TcpListener::bind("127.0.0.1:0").expect("failed to bind a port");
    let absent_address = format!("tcp://{}", listener.local_addr().expect("no local address"));
    let latencies = [
        measure_p99("reading", &start_receiver(true)),
        measure_p99("stalled", &start_receiver(false)),
        measure_p99("absent", &absent_address),
    ];
    ExitCode::from(u8::from(latencies.iter().any(|&latency| latency >= MAX_P99_LATENCY)))
}
