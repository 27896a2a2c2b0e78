//! `podberth serve --state`, over TLS.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::random::Random;
use crate::support::api::Api;
use crate::support::objects::*;
use crate::support::process::{Output, Running, Scratch, with_state};
use crate::support::server::{Server, Tls, connect, serve_command, write_certificate};
use crate::support::{assert_says, eventually, text};

struct Served {
    server: Server,
    api: Api,
    certificate: String,
    scratch: Scratch,
}

fn serve(flags: &str) -> Served {
    let scratch = Scratch::new();
    let every_part = format!(
        "reservedTaints: [customer], podSelector: {{}}, warmSlot: {{key: warm, value: x}}, onConflict: Replace, {},
         imagePullSecrets: [{{name: s}}], resources: [{{containers: [c1, i0], defaultLimits: {{cpu: 1}}}}]",
        required(&term("disk", "NotIn", "hdd"))
    );
    let project = clamping().labelled("dedicated.podberth.io/customer: c1");
    scratch.list(
        "state.json",
        &[project, customer_node("a", "c1").labelled("warm: x"), policy("p", &every_part)],
    );
    // As Kubernetes mounts a Secret: the folder is a link that is swapped.
    let certificate = write_certificate(&scratch, "first");
    std::os::unix::fs::symlink("first", scratch.path().join("tls")).unwrap();
    let server = Server::spawn(serve_command(&scratch, &format!("--state state.json {flags}")));
    server.await_ready();
    Served {
        api: Api::new(&format!("https://{}", server.address), &certificate),
        server,
        certificate,
        scratch,
    }
}

impl Served {
    fn answer(&self, route: &str, review: &Value) -> Value {
        self.api.post(&format!("{route}?timeout=10s"), review).json()["response"].take()
    }

    fn connect(&self) -> Tls {
        connect(&self.server.address, &self.certificate).unwrap()
    }
}

fn patched(mut pod: Value, response: &Value) -> Result<Value, json_patch::PatchError> {
    let operations: json_patch::Patch =
        serde_json::from_slice(&BASE64_STANDARD.decode(text(&response["patch"])).unwrap()).unwrap();
    json_patch::patch(&mut pod, &operations).map(|()| pod)
}

fn head(framing: &str) -> String {
    format!("POST /mutate HTTP/1.1\r\nhost: podberth\r\n{framing}\r\n\r\n")
}

/// The status, and the headers and body as text.
fn read_reply(stream: &mut Tls) -> std::io::Result<(u16, String, String)> {
    let (mut reader, mut headers) = (BufReader::new(stream), String::new());
    while !headers.ends_with("\r\n\r\n") {
        if reader.read_line(&mut headers)? == 0 {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body)?;
    Ok((headers[9..12].parse().unwrap(), headers, String::from_utf8(body).unwrap()))
}

fn exchange(stream: &mut Tls, body: &[u8]) -> std::io::Result<(u16, String, String)> {
    stream
        .write_all(&[head(&format!("content-length: {}", body.len())).as_bytes(), body].concat())?;
    read_reply(stream)
}

#[test]
fn an_answer_has_the_shape_that_the_api_server_wants() {
    let served = serve("--log-level debug");
    let secretive = asking("20Gi").spec("containers: [{name: c0, args: [hush], env: [{name: A, value: hush}], resources: {requests: {memory: 20Gi}}}]");
    let answer = served.api.post("/mutate", &review(&secretive)).json();
    assert_eq!(
        [&answer["apiVersion"], &answer["kind"]],
        ["admission.k8s.io/v1", "AdmissionReview"]
    );
    assert_eq!(
        [&answer["response"]["uid"], &answer["response"]["patchType"]],
        ["uid-1", "JSONPatch"]
    );
    assert_eq!(memory_of(&patched(secretive, &answer["response"]).unwrap()), ["16Gi"]);

    let trespass =
        review(&plain_pod().spec(r#"tolerations: [{key: customer, value: "x\nforged"}]"#));
    for route in ["/mutate", "/validate"] {
        let denial = served.answer(route, &trespass);
        assert_eq!(
            (&denial["allowed"], &denial["status"]["code"], &denial["patch"]),
            (&json!(false), &json!(403), &Value::Null)
        );
        assert_says(text(&denial["status"]["message"]), &["customer=x forged"]);
    }
    for other in [
        "operation: UPDATE",
        "operation: DELETE, object: null",
        "subResource: resize",
        "kind: {kind: Secret}, object: {spec: 1}",
    ] {
        let response = served
            .answer("/mutate", &review(&asking("20Gi")).with(&format!("request: {{{other}}}")));
        assert_eq!(response, json!({"uid": "uid-1", "allowed": true}), "{other}");
    }
    for (series, count) in [
        (r#"reviews_total{route="mutate",outcome="patched"}"#, 1.0),
        (r#"reviews_total{route="mutate",outcome="skipped"}"#, 4.0),
        (r#"review_duration_seconds_count{route="validate"}"#, 1.0),
        (r#"clamps_total{resource="memory"}"#, 1.0),
        (r#"denials_total{reason="reserved_taint"}"#, 2.0),
    ] {
        assert_eq!(served.server.metric(series), count, "{series}");
    }
    eventually(2, || served.server.log().matches(r#""message":"denied""#).count());
    assert!(served.server.log().contains("20Gi -> 16Gi") && !served.server.log().contains("hush"));
}

#[test]
fn bad_input_gets_its_cause() {
    let served = serve("");
    for (body, cause) in [
        ("".to_owned(), "EOF"),
        ("{}".to_owned(), "missing field"),
        (review(&plain_pod()).with("kind: Pod").to_string(), "it is a \"Pod\""),
        (review(&plain_pod()).with("request: {uid: null}").to_string(), "`uid`"),
        ("[".repeat(100_000), "nests deeper"),
    ] {
        let reply = served.api.call("POST", "/mutate", body);
        assert_eq!(reply.status, 400);
        assert_says(&reply.body, &[cause]);
    }
    assert_eq!(
        served.api.call("POST", "/mutate", format!("[{}]", "0,".repeat(1_000_001))).status,
        413
    );
    let unreadable = review(&asking("16GB"));
    let response = served.answer("/mutate", &unreadable);
    assert_eq!(
        (&response["uid"], &response["allowed"], &response["patch"]),
        (&json!("uid-1"), &json!(true), &Value::Null)
    );
    assert_says(text(&response["warnings"][0]), &["containers[0].resources.requests.memory"]);
    assert_eq!(served.answer("/validate", &unreadable)["allowed"], false);
    let negative = pod(&["requests: {memory: 20Gi, cpu: '-1'}"]);
    assert_eq!(
        memory_of(
            &patched(negative.clone(), &served.answer("/mutate", &review(&negative))).unwrap()
        ),
        ["20Gi"]
    );
}

#[test]
fn large_reviews_are_answered() {
    let served = serve("");
    let mut wordy = asking("20Gi");
    wordy["spec"]["containers"][0]["args"] = json!(["<".repeat(1 << 20)]);
    let body = review(&wordy).to_string().replace('<', "\\u003c");
    assert!(body.len() > 6_000_000);
    let response = served.api.call("POST", "/mutate", body).json()["response"].take();
    assert_eq!(memory_of(&patched(wordy, &response).unwrap()), ["16Gi"]);

    let crowded = pod(&["requests: {memory: 10Mi}"; 5000]);
    let result = patched(crowded.clone(), &served.answer("/mutate", &review(&crowded))).unwrap();
    assert_eq!(memory_of(&result), ["3Mi"; 5000]);
}

#[test]
fn headers_are_refused_just_past_their_limit() {
    let served = serve("");
    for (kibibytes, status) in [(31, 400), (33, 431)] {
        let mut stream = served.connect();
        let padding = "x".repeat(kibibytes << 10);
        let request = head(&format!("content-length: 0\r\npadding: {padding}"));
        stream.write_all(request.as_bytes()).unwrap();
        assert_eq!(read_reply(&mut stream).unwrap().0, status);
    }
}

#[test]
fn slow_clients_hold_up_nobody_and_are_cut_off() {
    let served = serve("");
    let stall = |index: usize| {
        let mut stream = served.connect();
        let start = if index.is_multiple_of(2) {
            "POST /mutate HTTP/1.1\r\nho".to_owned()
        } else {
            head("content-length: 30000000") + "{"
        };
        stream.write_all(start.as_bytes()).unwrap();
        stream
    };
    let slow: Vec<_> = (0..200).map(stall).collect();
    assert_eq!(served.answer("/mutate", &review(&asking("20Gi")))["patchType"], "JSONPatch");
    assert_eq!(
        served.server.metric(r#"refusals_total{cause="too_slow"}"#),
        0.0,
        "it answered only after they were gone"
    );
    for (index, mut stream) in slow.into_iter().enumerate() {
        assert_eq!(
            read_reply(&mut stream).ok().map(|reply| reply.0),
            (index % 2 == 1).then_some(408)
        );
    }
    eventually(200.0, || served.server.metric(r#"refusals_total{cause="too_slow"}"#));
}

#[test]
fn fifty_oversized_bodies_are_refused_in_bounded_memory() {
    let served = serve("");
    let block = vec![b' '; 1 << 20];
    let chunk = [b"100000\r\n", &block[..], b"\r\n"].concat();
    for (framing, piece) in [
        (format!("content-length: {}", 41 << 20), &block),
        ("transfer-encoding: chunked".to_owned(), &chunk),
    ] {
        let send = || {
            let mut stream = served.connect();
            stream.write_all(head(&framing).as_bytes()).unwrap();
            // The server stops reading after a while, but has answered by then.
            let _ = (0..41).try_for_each(|_| stream.write_all(piece));
            read_reply(&mut stream).map(|reply| reply.0)
        };
        let statuses: Vec<_> = thread::scope(|scope| {
            [(); 50].map(|()| scope.spawn(send)).map(|each| each.join().unwrap()).into()
        });
        assert!(
            statuses.iter().all(|status| matches!(status, Ok(413 | 503) | Err(_)))
                && statuses.iter().any(Result::is_ok),
            "{statuses:?}"
        );
    }
    eventually(100.0, || {
        ["too_large", "busy", "too_slow"]
            .map(|cause| served.server.metric(&format!("refusals_total{{cause=\"{cause}\"}}")))
            .iter()
            .sum::<f64>()
    });
    let peak = served.server.peak_memory_mib();
    println!("peak memory: {peak:.0} MiB");
    assert!(peak < 256.0);
    assert_eq!(served.answer("/mutate", &review(&plain_pod()))["allowed"], true);
}

#[test]
fn sigterm_turns_readiness_off_and_loses_no_accepted_review() {
    let mut served = serve("--shutdown-delay 2s");
    let body = review(&asking("20Gi")).to_string();
    let mut unfinished = served.connect();
    unfinished
        .write_all((head(&format!("content-length: {}", body.len())) + &body[..10]).as_bytes())
        .unwrap();
    let answered = AtomicUsize::new(0);
    let load = || {
        // A connection that was accepted must answer each review, until it says that it closes.
        while let Ok(mut stream) = connect(&served.server.address, &served.certificate) {
            let mut headers = String::new();
            while !headers.contains("connection: close") {
                let reply = exchange(&mut stream, body.as_bytes()).unwrap();
                assert_eq!(reply.0, 200);
                headers = reply.1;
                answered.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(load)));
        eventually(true, || answered.load(Relaxed) > 500);
        served.server.signal("TERM");
        eventually("shutting down\n", || served.server.admin.get("/readyz").body);
    });
    unfinished.write_all(&body.as_bytes()[10..]).unwrap();
    assert_eq!(read_reply(&mut unfinished).unwrap().0, 200);
    assert!(served.server.process.0.wait().unwrap().success());
}

#[test]
fn certificate_files_are_reloaded_and_a_bad_pair_keeps_the_last_good_one() {
    let served = serve("");
    let (scratch, address) = (&served.scratch, &served.server.address);
    let mut open = served.connect();
    let body = review(&plain_pod()).to_string();
    assert_eq!(exchange(&mut open, body.as_bytes()).unwrap().0, 200);

    let second = write_certificate(scratch, "second");
    std::os::unix::fs::symlink("second", scratch.path().join("next")).unwrap();
    std::fs::rename(scratch.path().join("next"), scratch.path().join("tls")).unwrap();
    eventually(true, || connect(address, &second).is_ok());
    for (certificate, cause) in
        [(&second[..200], "not whole PEM"), (&served.certificate, "not this certificate's")]
    {
        scratch.write("tls/tls.crt", certificate);
        eventually(true, || served.server.log().contains(cause));
        assert!(connect(address, &second).is_ok());
    }
    assert_eq!(exchange(&mut open, body.as_bytes()).unwrap().0, 200);
}

fn damage(value: &mut Value, random: &mut Random) {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.0.choice(children).filter(|_| !random.one_in(6)) {
        return damage(child, random);
    }
    let junk = [
        "null",
        "[]",
        "{}",
        "[[]]",
        "[{}]",
        "-1",
        "1e300",
        "true",
        r#""""#,
        r#""9Ei""#,
        r#""1n""#,
        r#""0""#,
        r#""a/~b""#,
        r#"{"a/~":"1"}"#,
    ];
    *value = serde_json::from_str(random.pick(&junk)).unwrap();
}

#[test]
fn a_hundred_thousand_damaged_reviews_give_no_panic_and_no_bad_patch() {
    let served = serve("");
    let patches = AtomicUsize::new(0);
    let run = |seed| {
        let (mut random, mut stream) = (Random::new(seed), served.connect());
        let sound: Vec<_> = (0..200).map(|_| review(&random.placed_pod())).collect();
        for whole in sound.iter().cycle().take(25_000) {
            let mut review = whole.clone();
            let aim = random.pick(&[
                "/request/object/spec",
                "/request/object/spec",
                "/request/object",
                "",
            ]);
            damage(review.pointer_mut(aim).unwrap(), &mut random);
            let mut body = review.to_string().into_bytes();
            let place = random.0.usize(..body.len());
            match random.0.u8(..8) {
                0 => body.truncate(place),
                1 => body[place] = random.0.u8(..),
                2 => drop(body.remove(place)),
                _ => {}
            }
            let (status, _, answer) = exchange(&mut stream, &body).unwrap();
            assert!(status == 200 || status == 400, "{status} for {review}");
            if answer.contains("patchType") {
                let (mut sent, answer): (Value, Value) = (
                    serde_json::from_slice(&body).unwrap(),
                    serde_json::from_str(&answer).unwrap(),
                );
                assert!(
                    patched(sent["request"]["object"].take(), &answer["response"]).is_ok(),
                    "{review}"
                );
                patches.fetch_add(1, Relaxed);
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || run(seed)))));
    assert_eq!(served.server.metric(r#"reviews_total{route="mutate",outcome="panicked"}"#), 0.0);
    assert!(
        !served.server.log().contains("panicked") && patches.load(Relaxed) > 10_000,
        "{patches:?} patches"
    );
    println!("{patches:?} patches applied");
}

#[test]
fn an_idle_connection_gives_way_to_a_new_one() {
    let served = serve("");
    let mut idlest = connect(&served.server.address, &served.certificate).unwrap();
    let _others: Vec<_> =
        (0..1023).map(|_| std::net::TcpStream::connect(&served.server.address).unwrap()).collect();
    assert!(served.api.post("/mutate", &review(&plain_pod())).is_ok());
    assert!(!matches!(idlest.read(&mut [0]), Ok(1)));
    assert_eq!(served.server.metric(r#"refusals_total{cause="connections"}"#), 0.0);
}

#[test]
fn a_log_that_nobody_reads_stops_nothing() {
    let scratch = with_state(&[]);
    let certificate = write_certificate(&scratch, "tls");
    let mut command = serve_command(
        &scratch,
        "--state state.json --log-level debug --shutdown-delay 0s --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0",
    );
    let mut process =
        Running(command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    let listening: Value =
        serde_json::from_str(&log.find(|line| line.contains("listening")).unwrap()).unwrap();
    let api = Api::new(&format!("https://{}", text(&listening["reviews"])), &certificate);
    (0..3500).for_each(|_| assert!(api.post("/mutate", &review(&plain_pod())).is_ok()));
    let admin = Api::new(&format!("http://{}", text(&listening["admin"])), "");
    eventually(true, || {
        let page = admin.get("/metrics").body;
        page.contains("log_lines_dropped_total ") && !page.contains("log_lines_dropped_total 0")
    });
    Output::of(Command::new("sh").args(["-c", &format!("kill {}", process.0.id())])).exited(0);
    eventually(Some(true), || process.0.try_wait().unwrap().map(|status| status.success()));
}
