//! Credentials and TLS.

use std::process::Command;

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::Process;
use crate::rig::nats::Server;
use crate::{read, send, site};

/// With `settings` at both ends, an event gets across.
fn carries(url: &str, settings: &str) {
    let (west, east) = (format!("import = '*'\n{settings}"), format!("export = '*'\n{settings}"));
    let name = |side| format!("{side}{}", fastrand::u32(..));
    let (west, east) = (site(url, &name("west"), &west), site(url, &name("east"), &east));
    let mut reader = west.reader();
    send(&east, 77..78, 0);
    assert_eq!(read(&mut reader, 77..78), 0);
    std::thread::sleep(std::time::Duration::from_millis(200));
}

fn is_refused(url: &str, settings: &str, saying: &str) {
    let daemon = site(url, "x", &format!("export = '*'\n{settings}"));
    daemon.process.await_stderr(saying);
    assert!(!(daemon.process.stderr() + &daemon.usage().to_string()).contains("sesame"));
}

fn file(dir: &TempDir, name: &str, text: &str) -> String {
    std::fs::write(dir.path().join(name), text).unwrap();
    format!("{:?}", dir.path().join(name))
}

#[test]
fn a_password_or_a_token_can_be_in_the_config_a_file_or_the_url() {
    let dir = TempDir::new().unwrap();
    let secret = file(&dir, "secret", "\u{feff}open@sesame\r\n");
    let server = Server::start("authorization { user: ann, password: 'open@sesame' }");
    carries(&server.url(), "user = 'ann'\npassword = 'open@sesame'");
    carries(&server.url(), &format!("user = 'ann'\npassword_file = {secret}"));
    carries(&server.url().replace("//", "//ann:open%40sesame@"), "");
    is_refused(&server.url().replace("//", "//ann:sesame@"), "", "check `user` and `password`");

    let server = Server::start("authorization { token: 'open@sesame' }");
    carries(&server.url(), "token = 'open@sesame'");
    carries(&server.url(), &format!("token_file = {secret}"));
    carries(&server.url().replace("//", "//open%40sesame@"), "");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let claims =
        json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn credentials_are_an_nkey_seed_or_a_creds_file() {
    let (dir, user) = (TempDir::new().unwrap(), KeyPair::new_user());
    let seed = user.seed().unwrap();
    let server =
        Server::start(&format!("authorization {{ users: [{{nkey: {}}}] }}", user.public_key()));
    carries(&server.url(), &format!("credentials = {}", file(&dir, "seed", &format!("{seed}\n"))));

    let (operator, system, fleet) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let account = |key: &KeyPair, storage: i64| {
        let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": storage, "mem_storage": storage});
        format!(
            "{}: {:?}",
            key.public_key(),
            jwt(&operator, key, json!({"type": "account", "limits": limits}))
        )
    };
    let server = Server::start(&format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}, {} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        account(&system, 0),
        account(&fleet, -1),
    ));
    let block = |kind, text| format!("-----BEGIN {kind}-----\r\n{text}\r\n------END {kind}------");
    let claims = jwt(&fleet, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let creds = [block("NATS USER JWT", claims), block("USER NKEY SEED", seed)].join("\r\n\r\n");
    carries(&server.url(), &format!("credentials = {}", file(&dir, "user.creds", &creds)));
}

/// The permissions are those that the manual gives.
#[test]
fn a_site_needs_only_its_own_permissions() {
    let manual = include_str!("../../../../docs/salt/scaling.md");
    let user = manual
        .split("```text\n")
        .find(|it| it.starts_with("{ user"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let users = ["east", "west"].map(|name| user.replace("east", name)).concat();
    let server = Server::start(&format!("authorization {{ users: [{users}] }}"));
    let start = |name| {
        site(
            &server.url(),
            name,
            &format!("user = '{name}'\npassword = 'a secret'\nexport = '*'\nimport = '*'"),
        )
    };
    let (mut west, east) = (start("west"), start("east"));
    let mut reader = west.reader();
    send(&east, 0..1, 0);
    assert_eq!(read(&mut reader, 0..1), 0);
    west.stop();
    assert!(!(west.process.stderr() + &east.process.stderr()).contains("cannot"));
    is_refused(
        &server.url(),
        "user = 'east'\npassword = 'a secret'",
        "cannot export; it will be tried again problem=\"nats: Permissions Violation",
    );
}

#[test]
fn tls_checks_both_ends() {
    let dir = TempDir::new().unwrap();
    let make = |name: &str, more: &str| {
        let words = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} {more}"
        );
        Process::start(Command::new("openssl").args(words.split_whitespace()).current_dir(&dir))
            .finish()
            .expect(0);
    };
    make("ca", "");
    make("other", "");
    make(
        "end",
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let [ca, other, cert, key] =
        ["ca.pem", "other.pem", "end.pem", "end.key"].map(|it| dir.path().join(it));
    let server = Server::start(&format!(
        "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}"
    ));
    let ours = format!("tls_cert = {cert:?}\ntls_key = {key:?}");
    carries(&server.url().replace("nats:", "tls:"), &format!("tls_ca = {ca:?}\n{ours}"));
    is_refused(&server.url(), &format!("tls_ca = {other:?}\n{ours}"), "check `tls_ca`");
    is_refused(&server.url(), &format!("tls_ca = {ca:?}"), "cannot connect");
    is_refused(&Server::start("").url(), &format!("tls_ca = {ca:?}"), "cannot connect");
}

#[test]
fn a_rotated_password_is_read_for_the_next_connection() {
    let (dir, mut server) =
        (TempDir::new().unwrap(), Server::start("authorization { user: ann, password: first }"));
    let settings = format!("user = 'ann'\npassword_file = {}", file(&dir, "secret", "first"));
    let east = site(&server.url(), "east", &format!("export = '*'\n{settings}"));
    east.nats_when(|stats| stats["connected"] == true);
    server.stop_and("sed -i s/first/second/ nats.conf");
    server.restart();
    east.process.await_stderr("disconnected");
    file(&dir, "secret", "second");
    send(&east, 0..1, 0);
    east.nats_when(|stats| stats["exported"] == 1);
}
