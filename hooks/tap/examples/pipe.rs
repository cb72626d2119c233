//! A test driver that replaces ALVR: passes each line of standard input to the tap, and prints the tap's log.
//!
//! A line is `recenter`, `off`, `on`, `ipd FLOAT` or `sample NANOSECONDS [FLAG...] PART=FLOAT,FLOAT,...`, with the
//! wire's part names. `left_eye_in_stage_space` and `right_eye_in_stage_space` are ALVR 20's gazes. `face` has any
//! length. The flags are `lost` and `may_have_combined_gaze`.

use std::collections::HashMap;
use std::time::Duration;
use wearer_tap::{Device, Face, Gaze, Sample, Tap};

struct StdoutLogger;

impl log::Log for StdoutLogger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }
    fn log(&self, record: &log::Record) {
        println!("{}", record.args());
    }
    fn flush(&self) {}
}

struct ParsedParts<'a>(HashMap<&'a str, Vec<f32>>);

impl ParsedParts<'_> {
    fn get_part<const N: usize>(&self, name: &str) -> Option<[f32; N]> {
        self.0.get(name).map(|floats| floats[..].try_into().expect("wrong part length"))
    }

    fn get_device(&self, name: &str) -> Option<Device> {
        Some(Device { pose: self.get_part(name)?, velocity: self.get_part(&format!("{name}_velocity")) })
    }

    fn get_gaze(&self, name: &str) -> Option<Gaze> {
        self.get_part(name)
            .map(Gaze::HeadSpace)
            .or(self.get_part(&format!("{name}_in_stage_space")).map(Gaze::StageSpace))
    }
}

fn parse_sample(nanoseconds: &str, tokens: &[&str]) -> Sample {
    let parse_floats = |text: &str| text.split(',').map(|float| float.parse().expect("invalid float")).collect();
    let parts = ParsedParts(
        tokens
            .iter()
            .filter_map(|token| token.split_once('='))
            .map(|(name, text)| (name, parse_floats(text)))
            .collect(),
    );
    let to_joints =
        |values: [f32; 182]| std::array::from_fn(|joint| std::array::from_fn(|axis| values[joint * 7 + axis]));
    Sample {
        time: Duration::from_nanos(nanoseconds.parse().expect("invalid timestamp")),
        had_packet_loss: tokens.contains(&"lost"),
        head: parts.get_device("head"),
        controllers: ["left", "right"].map(|name| parts.get_device(name)),
        eyes: ["left_eye", "right_eye"].map(|name| parts.get_gaze(name)),
        may_have_combined_gaze: tokens.contains(&"may_have_combined_gaze"),
        hands: ["left_hand", "right_hand"].map(|name| parts.get_part(name).map(to_joints)),
        face: parts.0.get("face").and_then(|weights| Face::from_weights(weights)),
    }
}

/// The Rust runtime ignores SIGPIPE, but SteamVR may not: there, a write without `MSG_NOSIGNAL` would be fatal.
#[cfg(unix)]
fn restore_default_sigpipe() {
    unsafe extern "C" {
        fn signal(number: i32, handler: usize) -> usize;
    }
    const SIGPIPE: i32 = 13;
    const SIG_DFL: usize = 0;
    // SAFETY: this installs no handler, and no other thread runs yet.
    unsafe { signal(SIGPIPE, SIG_DFL) };
}

fn main() {
    #[cfg(unix)]
    restore_default_sigpipe();
    log::set_logger(&StdoutLogger).expect("a logger is already set");
    log::set_max_level(log::LevelFilter::Info);
    let Some(mut tap) = Tap::from_environment("0.0.0-pipe") else {
        return;
    };
    let control = tap.create_control_handle();
    for line in std::io::stdin().lines().map_while(Result::ok) {
        match line.split(' ').collect::<Vec<_>>().as_slice() {
            ["recenter"] => control.report_recenter(),
            [state @ ("on" | "off")] => control.set_headset_worn(*state == "on"),
            ["ipd", ipd_m] => control.set_ipd(ipd_m.parse().expect("invalid float")),
            ["sample", nanoseconds, tokens @ ..] => tap.send_sample(parse_sample(nanoseconds, tokens)),
            _ => panic!("invalid line {line:?}"),
        }
    }
}
