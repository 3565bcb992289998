//! An operator keeps connections to every database, so it must not stop at a container's soft limit on open files.

use e2e::{Operator, control_plane};

#[tokio::test]
async fn an_operator_raises_its_soft_limit_to_the_hard_one() {
    let ns = control_plane::namespace().await;
    let shell = ns.program("/bin/sh".into()).arg("-c").arg(r#"ulimit -Sn 64 && ulimit -Hn 512 && exec "$0""#);
    let operator = shell.arg(&Operator::PodSet.binary().to_string_lossy()).start().await;
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", operator.id())).unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(open_files.split_whitespace().collect::<Vec<_>>(), ["512", "512", "files"]);
}
