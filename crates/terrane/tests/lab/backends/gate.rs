//! A relay in front of a server of plain HTTP, which can be unavailable, refuse, or hold a request back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Open,
    /// Connections end without an answer.
    Unavailable,
    /// Every request gets this status.
    Answer(u16),
    /// So many requests get the status 500, and then it is open.
    Hiccup(usize),
    /// So many requests pass, and the next is held.
    HoldAfter(usize),
    /// A request waits until the mode changes.
    Holding,
}

#[derive(Default)]
struct Shared {
    mode: Mutex<Mode>,
    changed: Condvar,
}

pub(super) struct Gate {
    pub(super) url: String,
    shared: Arc<Shared>,
}

impl Gate {
    /// Only the host and the port of `server` count.
    pub(super) fn before(server: &str) -> Self {
        let server = server.trim_start_matches("http://").split('/').next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gate = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let shared = Arc::clone(&gate.shared);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, shared) = (server.clone(), Arc::clone(&shared));
                std::thread::spawn(move || relay(&client, &server, &shared));
            }
        });
        gate
    }

    pub(super) fn set(&self, mode: Mode) {
        *self.shared.mode.lock() = mode;
        self.shared.changed.notify_all();
    }

    pub(super) fn mode(&self) -> Mode {
        *self.shared.mode.lock()
    }
}

impl Shared {
    fn admit(&self) -> Mode {
        let mut mode = self.mode.lock();
        match *mode {
            Mode::Hiccup(left @ 1..) => {
                *mode = Mode::Hiccup(left - 1);
                return Mode::Answer(500);
            }
            Mode::HoldAfter(0) => *mode = Mode::Holding,
            Mode::HoldAfter(left) => *mode = Mode::HoldAfter(left - 1),
            _ => {}
        }
        self.changed.wait_while(&mut mode, |mode| *mode == Mode::Holding);
        *mode
    }
}

fn relay(mut client: &TcpStream, server: &str, shared: &Shared) -> io::Result<()> {
    let mut upstream = None;
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = client.read(&mut buffer)? {
        let begins_request = buffer[..length].windows(11).any(|bytes| bytes == b" HTTP/1.1\r\n");
        match if begins_request { shared.admit() } else { Mode::Open } {
            Mode::Unavailable => return client.shutdown(Shutdown::Both),
            Mode::Answer(status) => {
                write!(client, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")?;
                return io::copy(&mut client, &mut io::sink()).map(drop);
            }
            _ if upstream.is_some() => {}
            _ => {
                let connection = TcpStream::connect(server)?;
                let (mut from, mut to) = (connection.try_clone()?, client.try_clone()?);
                std::thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
                upstream = Some(connection);
            }
        }
        upstream.as_ref().unwrap().write_all(&buffer[..length])?;
    }
    Ok(())
}
