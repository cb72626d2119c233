//! Configuration from environment variables. An invalid value disables the tap.

use std::net::SocketAddr;
use std::{env, fmt};

const DEFAULT_ADDRESS: &str = "tcp://127.0.0.1:5757";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SensorGroups {
    pub body: bool,
    pub eyes: bool,
    pub hands: bool,
    pub face: bool,
}

impl fmt::Display for SensorGroups {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let flags = [("body", self.body), ("eyes", self.eyes), ("hands", self.hands), ("face", self.face)];
        let enabled_names: Vec<_> =
            flags.into_iter().filter_map(|(name, is_enabled)| is_enabled.then_some(name)).collect();
        formatter.write_str(&enabled_names.join(", "))
    }
}

/// The fields are private, so that `address` always passes through `parse_loopback_address`.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub(crate) groups: SensorGroups,
    pub(crate) address: SocketAddr,
    /// The names or ids of the accounts, besides the tap's own, that may receive samples.
    pub(crate) allowed_accounts: Vec<String>,
}

impl Config {
    pub(crate) fn from_environment() -> Result<Option<Self>, String> {
        let read_variable = |name| env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        let config = Self::parse(&read_variable("WEARER_TAP"), &read_variable("WEARER_TAP_ADDRESS"))?;
        let allowed_accounts = read_variable("WEARER_TAP_ALLOWED_ACCOUNTS")
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        Ok(config.map(|config| Self { allowed_accounts, ..config }))
    }

    /// Parses the values of `WEARER_TAP` and `WEARER_TAP_ADDRESS` (empty if unset). Returns `None` if the tap is off.
    pub fn parse(tap_value: &str, address: &str) -> Result<Option<Self>, String> {
        let tap_value = tap_value.to_lowercase();
        let tokens: Vec<_> = tap_value.split([',', ' ']).filter(|token| !token.is_empty()).collect();
        let groups = match tokens.as_slice() {
            [] | ["off" | "0"] => return Ok(None),
            ["on" | "1"] => SensorGroups { body: true, eyes: true, hands: true, face: true },
            names => parse_groups(names)?,
        };
        Ok(Some(Self { groups, address: parse_loopback_address(address.trim())?, allowed_accounts: Vec::new() }))
    }
}

fn parse_groups(names: &[&str]) -> Result<SensorGroups, String> {
    let mut groups = SensorGroups::default();
    for &name in names {
        match name {
            "body" => groups.body = true,
            "eyes" => groups.eyes = true,
            "hands" => groups.hands = true,
            "face" => groups.face = true,
            _ => return Err(format!("WEARER_TAP contains {name:?}; use on, off, or a list of body,eyes,hands,face")),
        }
    }
    Ok(groups)
}

/// Host names are not resolved, because they could resolve to a remote address.
fn parse_loopback_address(address: &str) -> Result<SocketAddr, String> {
    let address = if address.is_empty() { DEFAULT_ADDRESS } else { address };
    address
        .replace("//localhost:", "//127.0.0.1:")
        .strip_prefix("tcp://")
        .and_then(|rest| rest.parse::<SocketAddr>().ok())
        .filter(|socket| socket.ip().is_loopback() && socket.port() != 0)
        .ok_or_else(|| format!("WEARER_TAP_ADDRESS is {address:?}; use a loopback address such as {DEFAULT_ADDRESS}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tap_is_disabled_by_default() {
        for value in ["", " ", ",", "off", "OFF", "0"] {
            assert_eq!(Config::parse(value, ""), Ok(None));
        }
        let config = Config::parse("On", "").unwrap().unwrap();
        assert_eq!(config.groups.to_string(), "body, eyes, hands, face");
        assert_eq!(config.address.to_string(), "127.0.0.1:5757");
    }

    #[test]
    fn group_list_enables_only_listed_groups() {
        assert_eq!(Config::parse("Hands, body", "").unwrap().unwrap().groups.to_string(), "body, hands");
    }

    #[test]
    fn invalid_group_list_is_rejected() {
        for value in ["body,eye", "on,-face", "off,body", "false"] {
            assert!(Config::parse(value, "").unwrap_err().contains("WEARER_TAP contains"), "{value}");
        }
    }

    #[test]
    fn only_loopback_is_accepted() {
        for address in ["tcp://127.0.0.1:1", "tcp://127.9.9.9:6000", "tcp://[::1]:6000", "tcp://localhost:6000"] {
            assert!(parse_loopback_address(address).unwrap().ip().is_loopback());
        }
        for address in [
            "tcp://192.0.2.1:5757",
            "tcp://0.0.0.0:5757",
            "tcp://[::]:5757",
            "tcp://127.0.0.1.example:5757",
            "tcp://localhost.example:5757",
            "tcp://127.0.0.1",
            "tcp://127.0.0.1:0",
            "ipc://socket",
        ] {
            assert!(parse_loopback_address(address).is_err(), "{address}");
        }
    }
}
