//! `kubectl webapp`.

use e2e::kind::kubectl_with_plugin;
use e2e::{Object, Operator};
use serde_json::{Value, json};

use super::{apply, start};

#[tokio::test]
async fn undo_goes_back_without_a_job_or_a_canary_and_keeps_the_rest_of_the_spec() {
    let (ns, _operator) = start().await;
    let _kubelet = ns.run_kubelet();
    let fails = async |arguments: &[&str], words: &str| {
        let (code, printed) = ns.kubectl_webapp(arguments).await;
        assert!(code == 1 && printed.contains(words), "{arguments:?}: {printed}");
    };
    fails(&["status"], "there is no WebApp in").await;
    apply(&ns, json!({})).await;
    fails(&["history"], "has no spec.release").await;
    let release = json!({"watchFor": "0s"});
    for spec in [json!({"release": release}), json!({"image": "shop:2", "args": ["<new>"], "release": release})] {
        apply(&ns, spec).await;
        ns.steer(&["status", "webapp/shop", "--watch"]).await;
    }
    fails(&["abort"], "no revision of shop is on trial").await;
    fails(&["undo", "--to-revision=9"], "there is no revision 9").await;

    let release = json!({"preDeploy": {"command": ["a"]}, "canary": {"steps": [{"weight": 1, "pause": "Manual"}]}, "watchFor": "1h"});
    ns.patch("WebApp", "shop", json!({"spec": {"replicas": 2, "release": release}})).await;
    ns.steer(&["undo"]).await;
    ns.wait_phase("shop", "Watching").await;
    let spec = ns.get("WebApp", "shop").await["spec"].take();
    assert_eq!([&spec["image"], &spec["args"], &spec["replicas"]], [&json!("shop:1"), &Value::Null, &json!(2)]);
    assert_eq!(ns.list("Job", "").await, [Value::Null; 0]);
    assert_eq!(ns.kubectl_webapp(&["status", "--watch", "--timeout=1s"]).await.0, 3);
    fails(&["retry"], "nothing has failed").await;
    ns.steer(&["promote"]).await;

    let history = ns.steer(&["history"]).await;
    let rows: Vec<Vec<_>> = history.lines().skip(1).map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        rows.iter().map(|row| [row[0], row[3], row[4]]).collect::<Vec<_>>(),
        [["2", "shop:2", "Good"], ["3", "shop:1", "Stable"]]
    );
    assert_eq!(e2e::documents(&ns.steer(&["status", "-o", "json"]).await)[0]["release"]["stable"].text(), rows[1][1]);
}

#[tokio::test]
async fn the_shell_completes_commands_flags_and_apps() {
    let (ns, _operator) = start().await;
    apply(&ns, json!({})).await;
    for (words, expected) in [
        (&["pro"][..], "promote"),
        (&["promote", "--fu"], "--full"),
        (&["status", "-o", "j"], "json"),
        (&["undo", ""], "shop"),
    ] {
        let output = kubectl_with_plugin(&ns, Operator::WebApp, &["__complete", "webapp"], words).await;
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{expected}\n:4\n"), "{words:?}");
    }
}
