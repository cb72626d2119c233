//! Sends a headset's tracking samples to the Wearer daemon.
//!
//! This crate runs inside SteamVR, so it never blocks its callers during a stream: [`Tap::send_sample`] copies into a bounded queue,
//! [`ControlHandle`] stores atomics, and a worker thread encodes and sends. Samples that cannot be sent within
//! 0.5 s are dropped and counted.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing))]

mod accounts;
mod config;
mod connection;
mod sample;
mod wire;
mod worker;
mod zmtp;

pub use config::{Config, SensorGroups};
pub use sample::{Device, Face, Gaze, JOINT_COUNT, Pose, Rotation, Sample};
pub use worker::SampleCounts;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed, Ordering::Release};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Instant, SystemTime};
use std::{io, thread};

/// 0.7 s of samples at ALVR's maximum rate of 360 Hz.
const QUEUE_CAPACITY: usize = 256;

/// State that must reach the worker even when the queue is full.
#[derive(Default)]
struct SharedState {
    sample_count: AtomicU64,
    recenter_count: AtomicU64,
    ipd_bits: AtomicU32,
    is_headset_off: AtomicBool,
    is_shut_down: AtomicBool,
}

struct QueuedSample {
    sample: Sample,
    index: u64,
    recenter_count: u64,
    enqueued_at: Instant,
    pc_time: SystemTime,
}

/// The stream of one headset connection.
///
/// Dropping it ends the stream and joins the worker thread, which must not outlive the library that contains its code.
/// Do not drop it in a thread-local destructor: on Windows, those hold the loader lock, so the join would deadlock.
pub struct Tap {
    sender: SyncSender<QueuedSample>,
    state: Arc<SharedState>,
    worker: Option<thread::JoinHandle<SampleCounts>>,
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.finish_stream();
    }
}

impl Tap {
    /// Starts a stream if `WEARER_TAP` enables the tap. Otherwise logs the reason and returns `None`.
    pub fn from_environment(alvr_version: &str) -> Option<Self> {
        let result = match Config::from_environment() {
            Ok(Some(config)) => Self::start(config, alvr_version).map_err(|error| error.to_string()),
            Ok(None) => {
                log::info!("Wearer tap is off. WEARER_TAP=on turns it on.");
                return None;
            }
            Err(error) => Err(error),
        };
        result.inspect_err(|error| log::warn!("Wearer tap stays off: {error}.")).ok()
    }

    /// Spawns the worker thread, which sends `alvr_version` as the stream's `source_version`.
    pub fn start(config: Config, alvr_version: &str) -> io::Result<Self> {
        log::info!("Wearer tap is on: it sends {} to {}.", config.groups, config.address);
        let (sender, receiver) = mpsc::sync_channel(QUEUE_CAPACITY);
        let state = Arc::<SharedState>::default();
        let worker = worker::Worker::new(config, alvr_version, Arc::clone(&state));
        let worker = thread::Builder::new().name("wearer-tap".into()).spawn(move || worker.run(receiver))?;
        Ok(Self { sender, state, worker: Some(worker) })
    }

    /// Enqueues `sample` without allocating, locking or waking a thread.
    pub fn send_sample(&mut self, sample: Sample) {
        let state = &self.state;
        let queued = QueuedSample {
            sample,
            index: state.sample_count.fetch_add(1, Relaxed),
            recenter_count: state.recenter_count.load(Relaxed),
            enqueued_at: Instant::now(),
            pc_time: SystemTime::now(),
        };
        // If the queue is full, the sample is dropped, and the daemon counts the gap in `seq`.
        self.sender.try_send(queued).ok();
    }

    pub fn create_control_handle(&self) -> ControlHandle {
        ControlHandle(Arc::clone(&self.state))
    }

    /// Ends the stream and joins the worker thread. Returns `None` if the worker panicked or was joined before.
    pub fn finish_stream(&mut self) -> Option<SampleCounts> {
        self.state.is_shut_down.store(true, Release);
        self.worker.take()?.join().ok()
    }
}

/// Updates the state of a [`Tap`] from another thread, such as ALVR's control thread.
pub struct ControlHandle(Arc<SharedState>);

impl ControlHandle {
    pub fn report_recenter(&self) {
        self.0.recenter_count.fetch_add(1, Relaxed);
    }

    pub fn set_headset_worn(&self, is_worn: bool) {
        self.0.is_headset_off.store(!is_worn, Relaxed);
    }

    /// Attaches `ipd_m` to every later sample, so that a daemon that starts later also receives it.
    pub fn set_ipd(&self, ipd_m: f32) {
        self.0.ipd_bits.store(ipd_m.to_bits(), Relaxed);
    }
}
