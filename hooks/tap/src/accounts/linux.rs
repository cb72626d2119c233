use super::Account;
use nix::unistd::{Uid, User};
use std::net::{IpAddr, SocketAddr};
use std::{fs, io};

const ESTABLISHED_STATE: &str = "01";

/// Returns the owner of the established TCP socket whose `[local, remote]` addresses satisfy `is_match`.
pub fn find_socket_account(is_match: impl Fn([SocketAddr; 2]) -> bool) -> io::Result<Option<Account>> {
    // The second table is absent if IPv6 is disabled.
    let tables = fs::read_to_string("/proc/net/tcp")? + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let uid = tables.lines().filter_map(parse_row).find_map(|(endpoints, uid)| is_match(endpoints).then_some(uid));
    Ok(uid.map(|uid| Account {
        id: uid.to_string(),
        name: User::from_uid(uid).ok().flatten().map(|user| user.name),
        is_current: uid == Uid::effective(),
    }))
}

/// Returns `None` for a socket with inode 0: no process holds it, and its uid may read 0 whoever created it.
fn parse_row(row: &str) -> Option<([SocketAddr; 2], Uid)> {
    match row.split_whitespace().collect::<Vec<_>>().as_slice() {
        &[_, local, remote, ESTABLISHED_STATE, _, _, _, uid, _, inode, ..] if inode != "0" => {
            Some(([parse_address(local)?, parse_address(remote)?], Uid::from_raw(uid.parse().ok()?)))
        }
        _ => None,
    }
}

/// Parses `IP:PORT` in hexadecimal. The kernel prints `IP` as 32-bit words in native byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (ip_text, port_text) = text.split_once(':')?;
    let parse_word =
        |index: usize| Some(u32::from_str_radix(ip_text.get(index * 8..index * 8 + 8)?, 16).ok()?.to_ne_bytes());
    let octets = (0..).map_while(parse_word).flatten().collect::<Vec<_>>();
    let ip = match <[u8; 4]>::try_from(octets.as_slice()) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port_text, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_established_sockets_with_an_inode_have_an_owner() {
        let parse_uid = |state, inode| {
            let row =
                format!("1: 0100007F:167D 0100007F:D992 {state} 00000000:00000000 00:00000000 00000000 7 0 {inode} 1");
            parse_row(&row).map(|(_, uid)| uid.as_raw())
        };
        assert_eq!([parse_uid("01", 1216), parse_uid("01", 0), parse_uid("05", 1216)], [Some(7), None, None]);
    }
}
