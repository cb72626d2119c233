//! Passes ALVR's packets to the Wearer tap. `wearer hook install` adds this module, and `uninstall` removes it.

mod revision;

use alvr_common::{ALVR_VERSION, DeviceMotion, HAND_LEFT_ID, HAND_RIGHT_ID, HEAD_ID, Pose};
use alvr_packets::ClientControlPacket;
use std::cell::RefCell;
use wearer_tap::{ControlHandle, Device, Sample, Tap};

thread_local! {
    // The patch only adds lines, so it cannot add a parameter to `tracking_loop`. Each connection has its own tracking
    // thread.
    static TAP: RefCell<Option<Tap>> = const { RefCell::new(None) };
}

/// Returns a new connection's `Tap` for the tracking thread and `ControlHandle` for the control thread.
/// Both are `None` if the tap is off.
pub fn start_tap() -> (Option<Tap>, Option<ControlHandle>) {
    let tap = Tap::from_environment(&ALVR_VERSION.to_string());
    let control = tap.as_ref().map(Tap::create_control_handle);
    (tap, control)
}

/// Drops the thread's `Tap` when `tracking_loop` returns or panics. That joins the tap's worker, and ALVR joins the
/// tracking thread before the driver is unloaded.
pub struct TapGuard;

impl Drop for TapGuard {
    fn drop(&mut self) {
        TAP.take();
    }
}

pub fn set_thread_tap(tap: Option<Tap>) -> TapGuard {
    TAP.set(tap);
    TapGuard
}

pub fn handle_tracking_packet(packet: &revision::TrackingPacket, had_packet_loss: bool) {
    TAP.with_borrow_mut(|tap| {
        let Some(tap) = tap else { return };
        let find_motion = |device_id| packet.device_motions.iter().find(|(id, _)| *id == device_id);
        let [head, left, right] = [*HEAD_ID, *HAND_LEFT_ID, *HAND_RIGHT_ID].map(|id| find_motion(id).map(to_device));
        let hands = packet.hand_skeletons.each_ref().map(|hand| hand.as_ref().map(|hand| hand.each_ref().map(to_pose)));
        let mut sample = Sample { had_packet_loss, head, controllers: [left, right], hands, ..Sample::default() };
        revision::fill_sample(&mut sample, packet);
        tap.send_sample(sample);
    });
}

pub fn handle_control_packet(control: Option<&ControlHandle>, packet: &ClientControlPacket) {
    match (control, packet) {
        (Some(control), ClientControlPacket::PlayspaceSync(_)) => control.report_recenter(),
        (Some(control), _) => revision::handle_control_packet(control, packet),
        (None, _) => {}
    }
}

fn to_pose(pose: &Pose) -> wearer_tap::Pose {
    let (position, rotation) = (pose.position, pose.orientation);
    [position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w]
}

fn to_device((_, motion): &(u64, DeviceMotion)) -> Device {
    let (linear, angular) = (motion.linear_velocity, motion.angular_velocity);
    let velocity = Some([linear.x, linear.y, linear.z, angular.x, angular.y, angular.z]);
    Device { pose: to_pose(&motion.pose), velocity }
}
