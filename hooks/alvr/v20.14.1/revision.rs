//! Code specific to ALVR 20.14.1. This revision has no proximity packet.

use alvr_packets::ClientControlPacket;
use wearer_tap::{ControlHandle, Face, Gaze, Sample};

pub type TrackingPacket = alvr_packets::Tracking;

pub fn fill_sample(sample: &mut Sample, packet: &TrackingPacket) {
    sample.time = packet.target_timestamp;
    sample.eyes = packet.face_data.eye_gazes.map(|eye| eye.map(|eye| Gaze::StageSpace(eye.orientation.to_array())));
    sample.may_have_combined_gaze = true;
    sample.face = packet.face_data.fb_face_expression.as_deref().and_then(Face::from_weights);
    if let Some(head) = &mut sample.head {
        // The client zeroes the head velocity, which would be indistinguishable from a stationary head.
        head.velocity = None;
    }
}

pub fn handle_control_packet(control: &ControlHandle, packet: &ClientControlPacket) {
    if let ClientControlPacket::ViewsConfig(views) = packet {
        control.set_ipd(views.ipd_m);
    }
}
