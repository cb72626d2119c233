//! One tracking packet as plain arrays, in OpenXR's units and axes, before any recentering.

use std::time::Duration;

pub const JOINT_COUNT: usize = 26;
const FACE_WEIGHT_COUNT: usize = 63;
const TONGUE_WEIGHT_COUNT: usize = 7;

/// A quaternion in the order x, y, z, w.
pub type Rotation = [f32; 4];
/// Position x y z, then rotation x y z w.
pub type Pose = [f32; 7];

/// In each pair, index 0 is left and index 1 is right.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// The timestamp on the headset's clock.
    pub time: Duration,
    /// Whether the network lost packets immediately before this one.
    pub had_packet_loss: bool,
    pub head: Option<Device>,
    pub controllers: [Option<Device>; 2],
    pub eyes: [Option<Gaze>; 2],
    /// Whether the source also uses the left eye's field for a combined gaze, with no right eye.
    pub may_have_combined_gaze: bool,
    pub hands: [Option<[Pose; JOINT_COUNT]>; 2],
    pub face: Option<Face>,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub pose: Pose,
    /// Linear x y z, then angular x y z.
    pub velocity: Option<[f32; 6]>,
}

#[derive(Clone, Copy)]
pub enum Gaze {
    HeadSpace(Rotation),
    StageSpace(Rotation),
}

impl Gaze {
    /// Returns the gaze relative to `head`, which must be from the same packet: a recentered or later pose would
    /// add a rotation error.
    pub(crate) fn to_head_space(self, head: Option<Device>) -> Option<Rotation> {
        match self {
            Self::HeadSpace(rotation) => Some(rotation),
            Self::StageSpace([x, y, z, w]) => {
                let [.., hx, hy, hz, hw] = head?.pose;
                Some([
                    hw * x - hx * w - hy * z + hz * y,
                    hw * y - hy * w - hz * x + hx * z,
                    hw * z - hz * w - hx * y + hy * x,
                    hw * w + hx * x + hy * y + hz * z,
                ])
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Face {
    pub(crate) weights: [f32; FACE_WEIGHT_COUNT],
    pub(crate) tongue: Option<[f32; TONGUE_WEIGHT_COUNT]>,
}

impl Face {
    /// Returns `None` unless `values` has Meta's length of 63 or 70. Other vendors use the same field with other
    /// semantics, and only the length distinguishes them.
    pub fn from_weights(values: &[f32]) -> Option<Self> {
        let (&weights, rest) = values.split_first_chunk()?;
        let tongue = if rest.is_empty() { None } else { Some(rest.try_into().ok()?) };
        Some(Self { weights, tongue })
    }

    /// Zeroes the eight `eyes_look_*` weights, which encode the gaze direction.
    pub(crate) fn without_gaze(mut self) -> Self {
        self.weights[14..22].fill(0.0);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_weights_accepts_only_63_or_70_weights() {
        let lengths: Vec<_> = (0..100).filter(|&n| Face::from_weights(&vec![0.5; n]).is_some()).collect();
        assert_eq!(lengths, [63, 70]);
    }

    #[test]
    fn stage_space_gaze_requires_a_head_pose() {
        assert!(Gaze::StageSpace([0.0, 0.0, 0.0, 1.0]).to_head_space(None).is_none());
    }
}
