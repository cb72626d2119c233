//! Wire version 1, as specified in Wearer's docs/wire.md.

use crate::{Sample, SensorGroups};
use serde::Serialize;
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Message<'a> {
    Start {
        source: &'a str,
        source_version: &'a str,
    },
    Sample {
        seq: u64,
        time: f64,
        pc_ns: u64,
        #[serde(flatten)]
        parts: Parts,
        #[serde(skip_serializing_if = "Option::is_none")]
        marker: Option<&'a str>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        lost: bool,
    },
    End {
        seq: u64,
    },
}

impl Message<'_> {
    pub fn encode(&self, stream_id: &str) -> Result<Vec<u8>, rmp_serde::encode::Error> {
        #[derive(Serialize)]
        struct Envelope<'a> {
            v: u8,
            stream: &'a str,
            #[serde(flatten)]
            message: &'a Message<'a>,
        }
        rmp_serde::to_vec_named(&Envelope { v: 1, stream: stream_id, message: self })
    }
}

pub fn to_unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

#[derive(Default, Serialize)]
pub struct Parts {
    #[serde(rename = "parts")]
    bitmask: u16,
    #[serde(with = "serde_bytes")]
    data: Vec<u8>,
    #[serde(skip)]
    next_bit: u8,
}

impl Parts {
    /// Encodes the parts of `sample` that `groups` enables. No other function serializes sensor values.
    pub fn from_sample(sample: &Sample, ipd_m: Option<f32>, groups: SensorGroups) -> Self {
        let mut parts = Self::default();
        let [left, right] = sample.controllers;
        for device in [sample.head, left, right] {
            let device = device.filter(|_| groups.body);
            parts.push_part(device.map(|device| device.pose));
            parts.push_part(device.and_then(|device| device.velocity));
        }
        for eye in sample.eyes {
            parts.push_part(eye.filter(|_| groups.eyes).and_then(|gaze| gaze.to_head_space(sample.head)));
        }
        parts.push_part(ipd_m.filter(|_| groups.eyes).map(|ipd_m| [ipd_m]));
        for hand in &sample.hands {
            parts.push_part(hand.as_ref().filter(|_| groups.hands).map(|joints| joints.as_flattened()));
        }
        let face = sample.face.filter(|_| groups.face).map(|face| if groups.eyes { face } else { face.without_gaze() });
        parts.push_part(face.map(|face| face.weights));
        parts.push_part(face.and_then(|face| face.tongue));
        parts
    }

    fn push_part(&mut self, part: Option<impl AsRef<[f32]>>) {
        if let Some(floats) = part {
            self.bitmask |= 1 << self.next_bit;
            self.data.extend(floats.as_ref().iter().flat_map(|float| float.to_le_bytes()));
        }
        self.next_bit += 1;
    }
}
