//! Redirects, tokens and certificates, on Microsoft's mock server. It signs anyone in and holds no tables.

use std::process::Command;
use std::sync::mpsc;

use super::proxy::{Fate, LOGIN, Proxy};
use super::{behind_proxy, plainly_at};
use crate::identity::endpoint::Endpoint;
use crate::storage::service::{Certificate, Service, closed_port};
use crate::storage::with_one_row;
use crate::support::{Scene, needs};

const PASSWORD_LOGIN: &str = "User ID=u;Password=hunter2";

fn mock(args: &[&str]) -> Service {
    let mut command = Command::new(needs("TIDEMARK_TEST_MOCK_TDS"));
    Service::start(
        command
            .args(["--host", "127.0.0.1", "--port", "0"])
            .args(args),
        "Server listening on",
    )
}

fn gateway(to: u16) -> Service {
    mock(&[
        "--redirect-host",
        "127.0.0.1",
        "--redirect-port",
        &to.to_string(),
    ])
}

#[test]
#[ignore = "needs mssql-mock-tds: run scripts/test"]
fn token_login_follows_the_redirect_with_the_identity_that_the_string_names() {
    let server = mock(&[]);
    let (mut s, (sender, logins)) = (with_one_row(Scene::sqlite()), mpsc::channel());
    let node = Proxy::bind().relay(format!("127.0.0.1:{}", server.port), move |request| {
        (request.kind() == LOGIN)
            .then(|| sender.send(request.holds("token-1") && request.holds("dynamics")));
        Fate::Pass
    });
    let (gateway, identity) = (gateway(node.port), Endpoint::counting(&mut s, 3600));
    let login = "Initial Catalog=dynamics;Authentication=\"Active Directory Managed Identity\";User ID=client";
    s.set("TIDEMARK_TARGET", plainly_at(login, gateway.port));
    s.configure("");
    s.set("AZURE_CLIENT_ID", "another");
    assert_eq!(
        s.run("quarantine list --json", 0).json()["entries"],
        serde_json::json!([])
    );
    assert_eq!(logins.try_iter().collect::<Vec<_>>(), [true]);
    assert_eq!(
        [identity.asked("resource"), identity.asked("client_id")],
        [["https://database.windows.net"], ["client"]]
    );
}

#[test]
#[ignore = "needs mssql-mock-tds: run scripts/test"]
fn redirect_to_an_instance_dials_the_host_and_logs_in_with_the_whole_name() {
    const NAME: &str = "127.0.0.1\\warehouse-1";
    let server = mock(&[]);
    let (mut s, (sender, logins)) = (with_one_row(Scene::sqlite()), mpsc::channel());
    let node = Proxy::bind().relay(format!("127.0.0.1:{}", server.port), move |request| {
        if request.kind() == LOGIN {
            sender.send(request.holds(NAME)).unwrap();
        }
        Fate::Pass
    });
    let gateway = mock(&[
        "--redirect-host",
        NAME,
        "--redirect-port",
        &node.port.to_string(),
    ]);
    s.set("TIDEMARK_TARGET", plainly_at(PASSWORD_LOGIN, gateway.port));
    s.configure("");
    s.run("quarantine list", 0);
    assert_eq!(logins.try_iter().collect::<Vec<_>>(), [true]);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn whole_sync_goes_through_a_redirect() {
    let mut s = with_one_row(Scene::sql_server());
    let node = behind_proxy(&mut s, |_| Fate::Pass);
    let gateway = gateway(node.port);
    s.set(
        "TIDEMARK_TARGET",
        plainly_at(&s.env["TIDEMARK_TARGET"], gateway.port),
    );
    s.sync();
    assert_eq!(s.live("t", "name"), ["first"]);
}

#[test]
#[ignore = "needs mssql-mock-tds: run scripts/test"]
fn redirect_loop_and_closed_port_end_with_the_remedy() {
    let (mut s, back, (_held, closed)) =
        (with_one_row(Scene::sqlite()), Proxy::bind(), closed_port());
    let gateway = gateway(back.port);
    let _back = back.relay(format!("127.0.0.1:{}", gateway.port), |_| Fate::Pass);
    for (port, phrases) in [
        (gateway.port, ["keeps redirecting", "policy"]),
        (closed, ["cannot reach", "11000-11999"]),
    ] {
        s.set("TIDEMARK_TARGET", plainly_at(PASSWORD_LOGIN, port));
        assert!(
            !s.run("sync --time-budget 1", 1)
                .says(&phrases)
                .said
                .contains("hunter2")
        );
    }
}

#[test]
#[ignore = "needs mssql-mock-tds: run scripts/test"]
fn certificate_must_be_trusted_and_have_the_right_name() {
    let (certificate, mut s) = (Certificate::make(), with_one_row(Scene::sqlite()));
    let [file, key] = [&certificate.file, &certificate.key].map(|path| path.to_str().unwrap());
    let server = mock(&["--tls-mode", "strict", "--cert", file, "--key", key]);
    let target = format!(
        "Server=tcp:127.0.0.1,{};Encrypt=Strict;{PASSWORD_LOGIN}",
        server.port
    );
    s.set("TIDEMARK_TARGET", &target);
    s.run("quarantine list", 1)
        .says(&["certificate was refused"]);
    s.set("SSL_CERT_FILE", file);
    for (name, exit_code) in [("", 0), ("server.test", 0), ("other.test", 1)] {
        s.set(
            "TIDEMARK_TARGET",
            format!("{target};HostNameInCertificate={name}"),
        );
        assert_eq!(
            s.run("quarantine list", exit_code)
                .said
                .contains("certificate was refused"),
            exit_code == 1
        );
    }
}

#[test]
#[ignore = "needs a live SQL Server"]
fn server_without_a_trusted_certificate_is_refused_unless_the_string_says_otherwise() {
    let mut s = with_one_row(Scene::sql_server());
    let (target, unrelated) = (s.env["TIDEMARK_TARGET"].clone(), Certificate::make());
    s.set("SSL_CERT_FILE", unrelated.file.display());
    s.set(
        "TIDEMARK_TARGET",
        format!("{target};Encrypt=;TrustServerCertificate="),
    );
    s.run("quarantine list", 1).says(&["certificate"]);
    s.set(
        "TIDEMARK_TARGET",
        format!("{target};TrustServerCertificate=True"),
    );
    s.run("quarantine list", 0);
}

#[test]
#[ignore = "needs mssql-mock-tds: run scripts/test"]
fn token_is_not_sent_to_a_server_that_offers_no_encryption() {
    let server = mock(&[]);
    let mut s = with_one_row(Scene::sqlite());
    let _identity = Endpoint::counting(&mut s, 3600);
    for encrypt in ["True", "False"] {
        s.set(
            "TIDEMARK_TARGET",
            format!("Server=tcp:127.0.0.1,{};Encrypt={encrypt}", server.port),
        );
        s.run("sync --time-budget 1", 1).says(&["encryption"]);
    }
    assert!(
        ![server.stdout.all(), server.stderr.all()]
            .concat()
            .iter()
            .any(|line| line.contains("Login7"))
    );
}
