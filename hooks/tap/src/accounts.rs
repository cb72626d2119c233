//! Checks which account owns the other end of a loopback connection.
//!
//! The lookup is by the connection's two addresses, not by the listening port, which may change owners at any time.

#[cfg_attr(target_os = "linux", path = "accounts/linux.rs")]
#[cfg_attr(windows, path = "accounts/windows.rs")]
mod system;

use std::io;
use std::net::{SocketAddr, TcpStream};

pub struct Account {
    /// A uid on Linux, and a SID on Windows.
    id: String,
    name: Option<String>,
    is_current: bool,
}

impl Account {
    /// Returns true for this process's account, and for one whose name or id is in `allowed_accounts`.
    pub fn is_allowed(&self, allowed_accounts: &[String]) -> bool {
        let normalize = |text: &str| if cfg!(windows) { text.to_lowercase() } else { text.to_owned() };
        let identifiers = [self.id.as_str(), self.get_display_name()].map(normalize);
        self.is_current || allowed_accounts.iter().any(|allowed| identifiers.contains(&normalize(allowed)))
    }

    pub fn get_display_name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.id)
    }
}

/// Returns `None` if no process holds the peer's socket, because it is closed or not yet accepted.
pub fn find_peer_account(socket: &TcpStream) -> io::Result<Option<Account>> {
    // `peer_addr` fails if the peer has reset the connection.
    let Ok(peer_address) = socket.peer_addr() else {
        return Ok(None);
    };
    let peer_endpoints = [peer_address, socket.local_addr()?].map(to_canonical_address);
    system::find_socket_account(|endpoints| endpoints.map(to_canonical_address) == peer_endpoints)
}

/// A dual-stack socket lists an IPv4 connection under IPv4-mapped IPv6 addresses.
fn to_canonical_address(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
