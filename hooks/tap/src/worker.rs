//! The worker thread, which converts queued samples and control state into wire messages.

use crate::connection::Connection;
use crate::wire::{self, Message, Parts};
use crate::{Config, QueuedSample, Sample, SensorGroups, SharedState};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};
use std::{process, thread};

/// The worker polls, because waking it would cost the tracking thread one system call per sample.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_SAMPLE_AGE: Duration = Duration::from_millis(500);
const START_INTERVAL: Duration = Duration::from_secs(1);

/// The numbers of samples that were sent and dropped. Markers are not counted.
#[derive(Clone, Copy, Debug)]
pub struct SampleCounts {
    pub sent: u64,
    pub dropped: u64,
}

pub struct Worker {
    groups: SensorGroups,
    alvr_version: String,
    stream_id: String,
    state: Arc<SharedState>,
    connection: Connection,
    start_sent_at: Option<Instant>,
    /// The headset time and the index of the last dequeued sample.
    last_sample: Option<(Duration, u64)>,
    sent_count: u64,
    /// Each marker is a `sample` message, so it consumes a `seq` value.
    marker_count: u64,
    reported_recenter_count: u64,
    reported_headset_off: bool,
    has_seen_right_eye: bool,
}

impl Worker {
    pub fn new(config: Config, alvr_version: &str, state: Arc<SharedState>) -> Self {
        Self {
            groups: config.groups,
            alvr_version: alvr_version.into(),
            stream_id: format!("alvr-{}-{:x}", process::id(), wire::to_unix_nanos(SystemTime::now())),
            connection: Connection::new(config.address, config.allowed_accounts, Arc::clone(&state)),
            state,
            start_sent_at: None,
            last_sample: None,
            sent_count: 0,
            marker_count: 0,
            reported_recenter_count: 0,
            reported_headset_off: false,
            has_seen_right_eye: false,
        }
    }

    /// Forwards samples from `receiver` until `is_shut_down` is set.
    pub fn run(mut self, receiver: Receiver<QueuedSample>) -> SampleCounts {
        loop {
            if self.connection.try_reconnect() {
                // The daemon may have restarted, so send `start` and the headset state again.
                (self.start_sent_at, self.reported_headset_off) = (None, false);
            }
            self.send_start_if_due();
            // Load both before draining `receiver`, so that no recenter marker or `end` overtakes earlier samples.
            let is_shut_down = self.state.is_shut_down.load(Acquire);
            let recenter_count = self.state.recenter_count.load(Relaxed);
            for queued in receiver.try_iter() {
                self.forward_sample(queued);
            }
            if let Some((time, index)) = self.last_sample {
                self.send_pending_markers(recenter_count, time, index + 1);
            }
            if is_shut_down {
                return self.end_stream();
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn send_start_if_due(&mut self) {
        if self.start_sent_at.is_none_or(|sent_at| sent_at.elapsed() >= START_INTERVAL) {
            self.start_sent_at = Some(Instant::now());
            let source_version = &self.alvr_version.clone();
            self.send_message(&Message::Start { source: "alvr", source_version });
        }
    }

    fn forward_sample(&mut self, mut queued: QueuedSample) {
        self.remove_combined_gaze(&mut queued.sample);
        let QueuedSample { sample, index, .. } = &queued;
        if self.last_sample.is_none() {
            // ALVR recenters at the start of each stream. No sample precedes that, so it needs no marker.
            self.reported_recenter_count = queued.recenter_count;
        }
        let (previous_time, _) = self.last_sample.replace((sample.time, *index)).unwrap_or((sample.time, 0));
        self.send_pending_markers(queued.recenter_count, previous_time, *index);
        if !self.connection.is_connected() || queued.enqueued_at.elapsed() > MAX_SAMPLE_AGE {
            return;
        }
        let ipd_m = Some(f32::from_bits(self.state.ipd_bits.load(Relaxed))).filter(|&ipd_m| ipd_m > 0.0);
        let is_sent = self.send_message(&Message::Sample {
            seq: index + self.marker_count,
            time: sample.time.as_secs_f64(),
            pc_ns: wire::to_unix_nanos(queued.pc_time),
            parts: Parts::from_sample(sample, ipd_m, self.groups),
            marker: None,
            lost: sample.had_packet_loss,
        });
        self.sent_count += u64::from(is_sent);
    }

    /// A combined gaze is not one eye's, and ALVR sends it even if eye tracking is disabled in its settings. Only a
    /// right eye, earlier in the stream, shows that the headset tracks each eye.
    fn remove_combined_gaze(&mut self, sample: &mut Sample) {
        self.has_seen_right_eye |= matches!(sample.eyes, [_, Some(_)]);
        if sample.may_have_combined_gaze && !self.has_seen_right_eye {
            sample.eyes = [None; 2];
        }
    }

    /// Sends the unreported markers with the headset time `time`, sequenced before the sample at `next_index`.
    fn send_pending_markers(&mut self, recenter_count: u64, time: Duration, next_index: u64) {
        if recenter_count > self.reported_recenter_count && self.send_marker("recenter", time, next_index) {
            self.reported_recenter_count = recenter_count;
        }
        let is_headset_off = self.state.is_headset_off.load(Relaxed);
        let marker = if is_headset_off { "headset_off" } else { "headset_on" };
        if is_headset_off != self.reported_headset_off && self.send_marker(marker, time, next_index) {
            self.reported_headset_off = is_headset_off;
        }
    }

    fn send_marker(&mut self, marker: &str, time: Duration, next_index: u64) -> bool {
        let is_sent = self.send_message(&Message::Sample {
            seq: next_index + self.marker_count,
            time: time.as_secs_f64(),
            pc_ns: wire::to_unix_nanos(SystemTime::now()),
            parts: Parts::default(),
            marker: Some(marker),
            lost: false,
        });
        self.marker_count += u64::from(is_sent);
        is_sent
    }

    fn end_stream(mut self) -> SampleCounts {
        let sample_count = self.state.sample_count.load(Relaxed);
        self.send_message(&Message::End { seq: sample_count + self.marker_count });
        let counts = SampleCounts { sent: self.sent_count, dropped: sample_count.saturating_sub(self.sent_count) };
        log::info!("Wearer tap sent {} samples and dropped {}.", counts.sent, counts.dropped);
        counts
    }

    fn send_message(&mut self, message: &Message) -> bool {
        message.encode(&self.stream_id).is_ok_and(|frame| self.connection.send_frame(&frame))
    }
}
