//! An HTTP or SOCKS5 proxy to one loopback address, which can be made to drop all that it carries.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

#[derive(Default)]
pub struct Proxy {
    pub address: String,
    pub connections: AtomicUsize,
    pub is_black_hole: AtomicBool,
}

fn take(stream: &mut TcpStream, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

fn shake_hands(client: &mut TcpStream) {
    let mut head = take(client, 2);
    if head[0] == 5 {
        take(client, head[1].into());
        client.write_all(&[5, 0]).unwrap();
        // The request for an IPv4 address and port.
        take(client, 10);
        return client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    }
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(client, 1));
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
}

impl Proxy {
    pub fn to(target: String) -> Arc<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Arc::new(Self { address: socket.local_addr().unwrap().to_string(), ..Self::default() });
        let shared = Arc::clone(&proxy);
        thread::spawn(move || {
            for mut client in socket.incoming().map_while(Result::ok) {
                shared.connections.fetch_add(1, Relaxed);
                shake_hands(&mut client);
                let Ok(server) = TcpStream::connect(&target) else { continue };
                for (from, to) in
                    [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
                {
                    let proxy = Arc::clone(&shared);
                    thread::spawn(move || proxy.carry(from, to));
                }
            }
        });
        proxy
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let (mut buffer, mut has_lost_data) = ([0; 16384], false);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            has_lost_data |= self.is_black_hole.load(Relaxed);
            if !has_lost_data && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if !self.is_black_hole.load(Relaxed) {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}
