//! `kubectl shoal`, as a tenant and as an SRE.

use std::os::unix::fs::symlink;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{PATIENCE, Tenant, built, check_mentions, e2e, ensure_eq, items, text, until};
use shoal_lab::{Output, Run};
use shoal_testkit::Route;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

/// Runs the plugin through kubectl, in the tenant's namespace. Its words are parted by spaces, up to a `--`.
async fn attempt(tenant: &Tenant, line: &str) -> Result<Output> {
    let (words, rest) = line.split_once(" -- ").unwrap_or((line, ""));
    let mut kubectl = Command::new("kubectl");
    kubectl.arg("shoal").args(words.split(' ')).args(["-n", &tenant.namespace]);
    kubectl.args(rest.split_once(' ').into_iter().flat_map(|(flag, text)| ["--", flag, text])).capture("").await
}

pub async fn shoal(tenant: &Tenant, line: &str) -> Result<String> {
    let Output { success, stdout, stderr } = attempt(tenant, line).await?;
    ensure!(success, "`kubectl shoal {line}` failed: {stderr}");
    Ok(stdout)
}

pub async fn check_fails(tenant: &Tenant, line: &str, complaint: &str) -> Result<()> {
    let output = attempt(tenant, line).await?;
    ensure!(!output.success, "`kubectl shoal {line}` succeeded");
    check_mentions(&output.stderr, &[complaint])
}

#[e2e(Full, Namespace)]
async fn a_tenant_runs_a_database_with_the_plugin(tenant: &Tenant) -> Result<()> {
    tenant.holder("RoleBinding", "edit").await?;
    let who = format!("--as=system:serviceaccount:{}:edit", tenant.namespace);
    let run = async |line: &str| {
        let (command, rest) = line.split_once(' ').unwrap_or((line, ""));
        shoal(tenant, format!("{command} {who} {rest}").trim_end()).await
    };
    let (plan, db) = (tenant.publish_backed_plan(json!({}), json!({})).await?, tenant.db("orders"));
    check_mentions(&run("plans").await?, &[&plan, "17.10"])?;
    let create = format!("create orders --plan {plan} --members 2");
    let manifest = run(&format!("{create} --dry-run -o yaml")).await?;
    tenant.lab.kubectl_command().args(["apply", "--dry-run=server", "--filename=-"]).feed(&manifest).await?;
    check_fails(tenant, "create orders --plan none-such", "there is no Plan none-such").await?;
    check_fails(tenant, "status orders", "no Database orders").await?;
    let made = attempt(tenant, &format!("{create} {who}")).await?;
    let steps = made
        .stderr
        .lines()
        .filter(|line| line.split_once("s  ").is_some_and(|(at, _)| at.trim().parse::<u32>().is_ok()));
    ensure!(made.success && steps.count() > 1, "it failed, or showed no progress: {}", made.stderr);
    check_mentions(&made.stdout, &["2 of 2 members are up"])?;
    db.await_whole(2).await?;

    check_fails(tenant, "switchover orders --to orders-9", "orders-9").await?;
    db.write("kept").await?;
    check_mentions(&run("connect orders -- -Atc select current_user, count(*) from notes").await?, &["app|1"])?;
    let backup: Value = serde_json::from_str(&run("backup orders -o json").await?)?;
    db.write("undone").await?;
    db.await_condition("Archiving=True").await?;
    check_mentions(&run("archives").await?, &[&tenant.uid("Database", "orders").await?])?;

    let [leader, replica] = db.roles().await?;
    let status: Value = serde_json::from_str(&run("status orders -o json").await?)?;
    ensure!(status["state"] == "Healthy" && status["members"][1]["lagSeconds"].is_number(), "{status}");
    let node = db.node(&leader).await?.to_string();
    check_mentions(&run("status orders").await?, &["Healthy", "Recoverable:", "from 20", "expires in", &node])?;
    check_mentions(&run("logs orders").await?, &[&format!("{leader} {{"), &format!("{replica} {{")])?;

    for listing in ["status", "plans", "archives"] {
        let listed = serde_json::from_str(&run(&format!("{listing} -o json")).await?)?;
        ensure!(!items(&listed).is_empty(), "{listing} gives {listed}");
    }
    for limit in ["0", "30", "1m"] {
        run(&format!("status orders --request-timeout={limit}")).await?;
    }
    check_mentions(&shoal(tenant, "status -A").await?, &[&tenant.namespace])?;
    for (line, complaint) in [
        ("status orders -A", "not with -A"),
        ("connect orders --member other-1", "no member of orders"),
        ("logs orders -o json", "leave out -o"),
        ("logs database/orders --member 1", "orders-1, orders-2"),
        ("archives other", "no archive of other"),
        ("restore orders --backup none-such --yes", "there is no Backup none-such"),
        (
            &format!("restore other --into copy --plan {plan}"),
            "there is no Database other; one that is gone takes --archive",
        ),
        ("rollout none-such --yes", "there is no Release none-such"),
    ] {
        check_fails(tenant, line, complaint).await?;
    }

    run("switchover orders").await?;
    ensure_eq!(db.await_leader_other_than(&leader).await?, replica);
    check_fails(tenant, "restart orders", "--yes").await?;
    let before = tenant.uid("Pod", &leader).await?;
    run(&format!("restart orders --member {leader} --yes")).await?;
    ensure!(tenant.uid("Pod", &leader).await? != before, "it was not restarted");
    let before = tenant.uid("Pod", &leader).await?;
    let restart = format!("kubectl shoal restart orders --member {leader} {who} -n {}", tenant.namespace);
    for (answer, agrees) in [("\n", false), ("Y\n", true)] {
        let in_terminal = Command::new("script").args(["-qec", &restart, "/dev/null"]).capture(answer).await?;
        check_mentions(&in_terminal.stdout, &["Go ahead? [y/N]"])?;
        ensure_eq!((in_terminal.success, tenant.uid("Pod", &leader).await? != before), (agrees, agrees));
    }
    check_mentions(&run("backup orders --no-wait").await?, &["created"])?;
    let restore = format!("restore orders --backup {}", text(&backup["metadata"]["name"]));
    check_fails(tenant, &restore, "--yes").await?;
    run(&format!("{restore} --into copy --plan {plan}")).await?;
    tenant.db("copy").await_notes(Route::ReadWrite, &["kept"]).await?;
    let in_place = format!("{restore} --yes");
    let shown = until("status shows the restore", || async {
        check_mentions(&run("status orders").await?, &["Operation:", "orders-restore"])
    });
    tokio::try_join!(run(&in_place), shown)?;
    db.await_whole(2).await?;
    db.await_notes(Route::ReadWrite, &["kept"]).await?;

    check_fails(tenant, "backup orders --timeout 10ms", "has not ended within").await?;

    tenant.db("wrong").apply(json!({"plan": "none-such"})).await?;
    tenant.db("wrong").await_condition("Stalled=True").await?;
    check_mentions(run("status").await?.lines().nth(1).unwrap_or_default(), &["wrong", "Stalled", "none-such"])?;

    // The engine logs a statement that fails.
    let (password, session) = (db.binding().await?.password, db.connect(Route::ReadWrite).await?);
    let mut follower = Command::new("kubectl");
    follower.args(["shoal", "logs", "orders", "-f", "--member", &db.leader().await?, "-n", &tenant.namespace]);
    let mut follower = follower.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(follower.stdout.take().context("it has no output")?).lines();
    let mut next_line = async || timeout(PATIENCE, lines.next_line()).await??.context("`logs -f` has ended");
    next_line().await?;
    ensure!(session.batch_execute(&format!("selec '{password}'")).await.is_err(), "it ran");
    while !next_line().await?.contains(&password) {}
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("report.tar.gz");
    shoal(tenant, &format!("report orders --file {}", file.display())).await?;
    let contents = Command::new("tar").arg("-xzOf").arg(&file).run().await?;
    check_mentions(&contents, &["kind: Leadership", "kind: Pod", "involvedObject:", r#""step":"#, r#""controller":"#])?;
    ensure!(!contents.contains(&password) && !contents.contains("PRIVATE KEY"), "the report holds a secret");

    let completer = scratch.path().join("kubectl_complete-shoal");
    symlink(built("kubectl-shoal")?, &completer)?;
    ensure_eq!(Command::new(&completer).arg("sw").run().await?, "switchover\n:4\n");
    ensure_eq!(Command::new(&completer).args(["status", "-n", &tenant.namespace, "o"]).run().await?, "orders\n:4\n");
    let elsewhere = ["status", "--context=none-such", "-n", &tenant.namespace, "o"];
    ensure_eq!(Command::new(&completer).args(elsewhere).run().await?, ":4\n");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn an_sre_learns_from_the_plugin_how_a_job_ended(tenant: &Tenant) -> Result<()> {
    let outcome = async {
        check_fails(tenant, "migrate node1 no-such-node", "there is no node no-such-node").await?;
        check_mentions(&attempt(tenant, "migrate node1 --dry-run").await?.stderr, &["-n does not limit"])?;
        tenant.holder("ClusterRoleBinding", "shoal-sre").await?;
        let sre = format!("--as=system:serviceaccount:{}:shoal-sre", tenant.namespace);
        check_fails(tenant, &format!("migrate no-such-node {sre}"), "--yes").await?;
        ensure_eq!(
            tenant.list("Migration", "").await?.iter().filter(|one| one.to_string().contains("no-such-node")).count(),
            0
        );
        check_fails(tenant, &format!("migrate no-such-node --yes {sre}"), "To call it off, delete it").await?;
        tenant.provision(1).await?;
        check_mentions(&shoal(tenant, &format!("status orders {sre}")).await?, &["leader"])?;
        let other = tenant.publish_release("other", "18.6", shoal_lab::PostgresImage::V17).await?;
        check_fails(tenant, &format!("rollout {other} --yes"), &format!("{}/orders: Skipped: ", tenant.namespace))
            .await?;
        let release = tenant.publish_release("next", "17.10", shoal_lab::PostgresImage::V17).await?;
        tenant
            .patch("Plan", &tenant.own("orders"), json!({"spec": {"releases": [release, tenant.own("orders")]}}))
            .await?;
        check_mentions(&shoal(tenant, &format!("rollout {release} --soak 1s --yes")).await?, &["1 updated"])
    };
    let outcome = outcome.await;
    for (kind, mark) in [("Migration", "no-such-node"), ("Rollout", &tenant.namespace)] {
        for own in tenant.list(kind, "").await?.iter().filter(|one| one["spec"].to_string().contains(mark)) {
            tenant.delete(kind, &shoal_e2e::name_of(own)).await?;
        }
    }
    outcome
}
