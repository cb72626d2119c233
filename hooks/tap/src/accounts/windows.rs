use super::Account;
use netstat2::{AddressFamilyFlags, ProtocolFlags, ProtocolSocketInfo, TcpState};
use std::net::SocketAddr;
use std::{io, process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind, Users};

/// Returns the owner of the established TCP socket whose `[local, remote]` addresses satisfy `is_match`.
pub fn find_socket_account(is_match: impl Fn([SocketAddr; 2]) -> bool) -> io::Result<Option<Account>> {
    let sockets =
        netstat2::get_sockets_info(AddressFamilyFlags::all(), ProtocolFlags::TCP).map_err(io::Error::other)?;
    let socket = sockets.iter().find(|socket| {
        matches!(&socket.protocol_socket_info, ProtocolSocketInfo::Tcp(tcp) if tcp.state == TcpState::Established
            && is_match([(tcp.local_addr, tcp.local_port).into(), (tcp.remote_addr, tcp.remote_port).into()]))
    });
    socket.and_then(|socket| socket.associated_pids.first()).map(|&pid| get_process_account(pid)).transpose()
}

fn get_process_account(pid: u32) -> io::Result<Account> {
    let (pid, current_pid) = (Pid::from_u32(pid), Pid::from_u32(process::id()));
    let mut system = System::new().map_err(io::Error::other)?;
    let refresh_kind = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid, current_pid]), false, refresh_kind);
    let get_sid = |pid| system.process(pid)?.user_id();
    let sid = get_sid(pid).ok_or_else(|| {
        io::Error::other(format!("the token of its process {pid} is not readable, which is usual for another account"))
    })?;
    let is_current = Some(sid) == get_sid(current_pid);
    // Listing the users is slow, and only another account's name is needed.
    let users = if is_current { None } else { Users::new_with_refreshed_list().ok() };
    let name = users.and_then(|users| Some(users.get_user_by_id(sid)?.name().into()));
    Ok(Account { id: sid.to_string(), name, is_current })
}
