//! Real clients, configured as `docs/client-recipes.md` says. They run on this machine, and reach the client Service
//! through a tunnel.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use e2e::control_plane::free_port;
use e2e::generate::read as read_page;
use e2e::programs::{self, cache, command, run, try_run};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use super::*;

/// One recipe of the docs, with its user created and its Secret in a folder.
struct Recipe {
    /// The recipe's code blocks after the ChronosDBUser, with this test's addresses and paths.
    blocks: Vec<String>,
    folder: TempDir,
    secret: Value,
}

impl Recipe {
    async fn follow(platform: &Platform, address: SocketAddr, title: &str) -> Self {
        let page = read_page("docs/client-recipes.md");
        let section = page.split("\n## ").find(|section| section.starts_with(title)).expect("a recipe");
        let mut blocks = section.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));

        let [team, _] = &platform.teams;
        let mut user = e2e::documents(blocks.next().expect("a ChronosDBUser")).remove(0);
        (user["spec"]["database"], user["spec"]["databaseNamespace"]) = (json!(NAME), json!(platform.ns.name()));
        user["metadata"]["namespace"] = json!(team.name());
        team.create(&user).await;
        let (secret, folder) = (secret_of(team, user.name()).await, tempfile::tempdir().expect("a folder"));
        for key in secret["data"].as_object().expect("data").keys() {
            std::fs::write(folder.path().join(key), secret.entry(key)).expect("a writable folder");
        }
        let localize = |block: &str| {
            let block = block.replace("orders-client.shop.svc:2379", &address.to_string());
            block.replace("/etc/etcd", folder.path().to_str().expect("a path"))
        };
        Self { blocks: blocks.map(localize).collect(), folder, secret }
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).expect("a writable folder");
        path
    }

    fn spawn(&self, program: &mut Command) -> Child {
        let log = || std::fs::File::options().create(true).append(true).open(self.log()).expect("a log file");
        program.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn().expect("the client starts")
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.log()).unwrap_or_default();
            eprintln!("{}", &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}

/// The members' certificate is valid for loopback, and not for a node's address.
async fn on_loopback(target: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
    let address = listener.local_addr().expect("an address");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await
            });
        }
    });
    address
}

#[tokio::test]
async fn the_recipes_work_for_etcdctl_kube_apiserver_patroni_and_traefik() {
    let platform = Platform::start(json!({"replicas": 1, "auth": {"enabled": true}})).await;
    let [team, _] = &platform.teams;
    platform.change(json!({"auth": {"tenants": [tenant(team, "/team-a/"), tenant(team, "team-a/")]}})).await;
    let address = on_loopback(platform.root.address()).await;
    let follow = async |title| Recipe::follow(&platform, address, title).await;

    etcdctl(&follow("etcdctl").await).await;
    traefik(&platform, &follow("Traefik").await).await;
    patroni(&platform, &follow("Patroni").await).await;
    kube_apiserver(&platform, &follow("kube-apiserver").await).await;
}

fn with_etcdctl(script: &str) -> Command {
    let mut shell = command("sh");
    let tools = cache().join("etcd").join(programs::etcd_versions().last().expect("an engine"));
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&inherited)));
    shell.args(["-ec", script]).env("PATH", path.expect("a path"));
    shell
}

async fn etcdctl(recipe: &Recipe) {
    assert_eq!(run(&mut with_etcdctl(&recipe.blocks[0])).await.trim(), "OK\n/team-a/app/greeting\nhello");
    let beyond = try_run(&mut with_etcdctl(&format!("{}etcdctl get /team-b/key", recipe.blocks[0])), "").await;
    assert!(is_denial(&beyond), "{beyond:?}");
}

async fn traefik(platform: &Platform, recipe: &Recipe) {
    let (address, mut config) = (format!("127.0.0.1:{}", free_port()), e2e::documents(&recipe.blocks[0]).remove(0));
    config["entryPoints"] = json!({"web": {"address": address}});
    config["global"] = json!({"checkNewVersion": false, "sendAnonymousUsage": false});
    let _server =
        recipe.spawn(command("traefik").arg("--configFile").arg(recipe.write("traefik.yaml", &config.to_string())));
    let answers = async |status: u16| {
        let response = e2e::http_client().get(format!("http://{address}/hello")).send().await.ok()?;
        (response.status() == status).then_some(())
    };
    eventually("Traefik to run without the route", 60, async || answers(404).await).await;

    let reader = platform.root.with_login(recipe.secret.clone(), "team-a/traefik");
    for line in recipe.blocks[1].lines() {
        let (key, value) = line.split_once(" -- put ").and_then(|(_, put)| put.split_once(' ')).expect("a write");
        assert!(is_denial(&reader.client().await.put(key, "", None).await));
        platform.root.client().await.put(key, value.trim_matches('\''), None).await.expect("a write");
    }
    // That is how the service `noop` answers.
    eventually("Traefik to take the route", 60, async || answers(418).await).await;
}

async fn patroni(platform: &Platform, recipe: &Recipe) {
    let (tools, folder) = (cache().join("patroni/bin"), recipe.folder.path());
    let (api, postgres) = (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", free_port()));
    let mut config = e2e::documents(&recipe.blocks[0]).remove(0);
    (config["name"], config["restapi"]) = (json!("first"), json!({"listen": api, "connect_address": api}));
    config["bootstrap"] = json!({"dcs": {}, "initdb": ["no-sync"]});
    config["postgresql"] = json!({
        "listen": postgres, "connect_address": postgres, "data_dir": folder.join("data"), "bin_dir": tools,
        "pgpass": folder.join("pgpass"), "parameters": {"unix_socket_directories": ""},
        "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "replicator"}},
    });
    let mut patroni = not_as_root(&tools.join("patroni"));
    patroni.arg(recipe.write("patroni.yaml", &config.to_string()));
    for variable in e2e::documents(&recipe.blocks[1]).remove(0)["env"].items() {
        patroni.env(variable["name"].text(), recipe.secret.entry(variable["valueFrom"]["secretKeyRef"]["key"].text()));
    }
    let mut server = Terminated(recipe.spawn(patroni.kill_on_drop(false)));

    let leader = format!("{}{}/leader", config["namespace"].text(), config["scope"].text());
    let leads = async || platform.root.dump(&leader).await.into_values().eq([b"first"]);
    let is_primary =
        async || e2e::http_client().get(format!("http://{api}/primary")).send().await.ok()?.error_for_status().ok();
    eventually("Patroni to lead", 120, async || is_primary().await).await;
    assert!(leads().await);
    server.signal();
    server.0.wait().await.expect("Patroni ends");
    assert!(!leads().await);
}

/// PostgreSQL refuses to run as root.
fn not_as_root(program: &Path) -> Command {
    if !geteuid().is_root() {
        return command(program);
    }
    let mut unshare = command("unshare");
    unshare.args(["--user", "--map-user=65534"]).arg(program);
    unshare
}

/// A server that must be asked to stop, since killing it would leave its children running.
struct Terminated(Child);

impl Terminated {
    fn signal(&self) {
        self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())).map(|pid| kill_process(pid, Signal::TERM));
    }
}

impl Drop for Terminated {
    fn drop(&mut self) {
        self.signal();
    }
}

async fn kube_apiserver(platform: &Platform, recipe: &Recipe) {
    let (port, key) = (free_port().to_string(), rcgen::KeyPair::generate().expect("a key"));
    let certificate =
        rcgen::CertificateParams::new(["127.0.0.1".into()]).and_then(|it| it.self_signed(&key)).expect("a certificate");
    let (certificate, key) =
        (recipe.write("api.crt", &certificate.pem()), recipe.write("api.key", &key.serialize_pem()));
    let mut server = command("kube-apiserver");
    server.args(recipe.blocks[0].split_whitespace().filter(|word| word.starts_with("--")));
    server.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
    server.args(["--secure-port", &port, "--service-cluster-ip-range=10.96.0.0/16", "--service-account-issuer=test"]);
    server.arg("--token-auth-file").arg(recipe.write("tokens.csv", "word,admin,admin,system:masters\n"));
    server.arg("--tls-cert-file").arg(&certificate).arg("--service-account-key-file").arg(&certificate);
    server.arg("--tls-private-key-file").arg(&key).arg("--service-account-signing-key-file").arg(&key);
    let _server = recipe.spawn(&mut server);

    let kubectl = async |arguments: &[&str]| {
        let mut kubectl = command("kubectl");
        kubectl.args(["--kubeconfig=/dev/null", "--token=word", "--server", &format!("https://127.0.0.1:{port}")]);
        kubectl.arg("--cache-dir").arg(recipe.folder.path()).arg("--certificate-authority").arg(&certificate);
        try_run(kubectl.args(arguments), "").await
    };
    eventually("kube-apiserver to be ready", 180, async || kubectl(&["get", "--raw", "/readyz"]).await.ok()).await;
    kubectl(&["create", "namespace", "hello"]).await.expect("a write");
    assert!(kubectl(&["get", "namespaces"]).await.expect("a list").contains("hello"));
    assert_eq!(platform.root.dump("/team-a/kubernetes/namespaces/hello").await.len(), 1);
}
