//! Round trips and timeouts, counted between the binary and a live server.

use std::sync::mpsc;
use std::time::Duration;

use super::behind_proxy;
use super::proxy::{self, Fate, Message};
use crate::costs::{add_row, change, numbered_tables};
use crate::support::{Scene, Table, folder};

/// Runs a command, and says of each request that it sent what `describe` makes of it.
fn requests<T: Send + 'static>(
    s: &mut Scene,
    (line, exit_code): (&str, i32),
    describe: impl Fn(&Message) -> (T, Fate) + Send + 'static,
) -> (Vec<T>, String) {
    let (target, (sender, seen)) = (s.env["TIDEMARK_TARGET"].clone(), mpsc::channel());
    let _proxy = behind_proxy(s, move |request| {
        let (description, fate) = describe(request);
        sender.send(description).unwrap();
        fate
    });
    let said = s.run(line, exit_code).said;
    s.set("TIDEMARK_TARGET", target);
    (seen.try_iter().collect(), said)
}

fn kinds_of_sync(s: &mut Scene) -> Vec<u8> {
    requests(s, ("sync", 0), |request| (request.kind(), Fate::Pass)).0
}

fn with_timeout(s: &mut Scene, seconds: u64) {
    let target = format!("{};Command Timeout={seconds}", s.env["TIDEMARK_TARGET"]);
    s.set("TIDEMARK_TARGET", target);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn idle_tick_takes_three_round_trips_after_login() {
    let mut s = Scene::sql_server();
    // With a file, as in the function app, no login is spent on remembered settings.
    s.configure("");
    add_row(&s, 1, &numbered_tables(10), 0);
    s.sync();
    let kinds = kinds_of_sync(&mut s);
    let from_login = kinds.iter().skip_while(|kind| **kind != proxy::LOGIN);
    assert_eq!(from_login.count(), 1 + 3, "{kinds:?}");
}

#[test]
#[ignore = "needs a live SQL Server"]
fn usual_tick_of_forty_tables_takes_about_one_round_trip_each_also_with_history_and_labels() {
    for settings in ["", "history = true\nlabels = true"] {
        let (mut s, tables, t) = (Scene::sql_server(), numbered_tables(40), Table::plain());
        s.configure(settings);
        let labels = |s: &Scene, n| {
            let path = format!("{}/OptionsetMetadata/StateMetadata.csv", folder(n));
            s.lake.write(&path, "t0,1,False,1033,Off,\r\n");
        };
        labels(&s, 1);
        change(
            &s,
            1,
            &tables,
            40,
            &[1, 2, 3].map(|n| t.upsert(n, 1, &["a"])),
        );
        s.sync();
        let mut rows = Vec::from([1, 2, 4, 5].map(|n| t.upsert(n, 2, &["b"])));
        rows.push(t.delete(3, 2));
        labels(&s, 2);
        change(&s, 2, &tables, 40, &rows);
        let trips = kinds_of_sync(&mut s).len();
        println!("{trips} round trips with `{settings}`");
        assert!(trips <= 50, "{trips} round trips, logins included");
        assert_eq!(s.live("t39", "name"), ["b"; 4]);
    }
}

#[test]
#[ignore = "needs a live SQL Server"]
fn rows_with_long_text_share_a_statement() {
    let (mut s, t) = (
        Scene::sql_server(),
        Table::new("t", &["memo:string:1048576"]),
    );
    let memo = "x".repeat(40_000);
    s.lake.add(
        1,
        &t,
        &Vec::from_iter((0..40).map(|n| t.upsert(n, 1, &[&memo]))),
    );
    let (has_memo, _) = requests(&mut s, ("sync", 0), |request| {
        (request.holds("xxxxxxxx"), Fate::Pass)
    });
    assert_eq!(has_memo.iter().filter(|has| **has).count(), 1);
    assert_eq!(s.live("t", "memo"), vec![memo; 40]);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn database_that_stalls_past_the_budget_is_not_asked_again() {
    let (mut s, tables) = (Scene::sql_server(), numbered_tables(6));
    add_row(&s, 1, &tables, 6);
    s.sync();
    add_row(&s, 2, &tables, 6);
    let patient = s.env["TIDEMARK_TARGET"].clone();
    with_timeout(&mut s, 10);
    let line = "sync --time-budget 1 --parallel 1";
    let (are_locks, said) = requests(&mut s, (line, 1), |request| {
        if request.holds("sp_getapplock") {
            (true, Fate::Stall(Duration::from_secs(60)))
        } else {
            (false, Fate::Pass)
        }
    });
    assert!(said.contains("was lost"), "{said}");
    let first = are_locks.iter().position(|is_lock| *is_lock);
    assert_eq!(first, Some(are_locks.len() - 1));
    s.set("TIDEMARK_TARGET", patient);
    s.sync();
    assert_eq!(s.rows("t5").len(), 2);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn alteration_that_outlasts_the_timeout_is_tried_once_and_left_to_the_operator() {
    let (mut s, t) = (Scene::sql_server(), Table::plain());
    s.lake.add(1, &t, &[t.upsert(1, 1, &["short"])]);
    s.sync();
    let long = "x".repeat(5000);
    s.lake.add(2, &t, &[t.upsert(1, 2, &[&long])]);
    with_timeout(&mut s, 10);
    let statement = format!(
        "ALTER TABLE [{}].[t] ALTER COLUMN [name] nvarchar(max);",
        s.schema
    );
    for tries in [1, 0] {
        let (are_alters, said) = requests(&mut s, ("sync", 1), |request| {
            if request.holds("LOCK_TIMEOUT") && request.holds("ALTER COLUMN") {
                (true, Fate::Stall(Duration::from_secs(60)))
            } else {
                (false, Fate::Pass)
            }
        });
        assert_eq!(are_alters.iter().filter(|is| **is).count(), tries, "{said}");
        assert!(
            said.contains("timeout of 10 s") && said.contains(&statement),
            "{said}"
        );
        assert_eq!(s.state("t")["state"], "stopped");
    }
    s.query(&statement);
    s.sync();
    assert_eq!(s.live("t", "name"), [long]);
}

#[test]
#[ignore = "needs a live SQL Server"]
fn views_that_are_right_cost_no_round_trip() {
    let round_trips = |has_views: bool| {
        let (mut s, t) = (Scene::sql_server(), Table::plain());
        s.configure("");
        if has_views {
            crate::views::with_files(&s, "CREATE VIEW V AS SELECT T1.NAME FROM T T1");
        }
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        s.sync();
        let (sender, requests) = std::sync::mpsc::channel();
        let _proxy = behind_proxy(&mut s, move |_| {
            sender.send(()).unwrap();
            Fate::Pass
        });
        s.sync();
        let idle = requests.try_iter().count();
        s.lake.add(2, &t, &[t.upsert(2, 2, &["b"])]);
        s.sync();
        (idle, requests.try_iter().count())
    };
    assert_eq!(round_trips(true), round_trips(false));
}

#[test]
#[ignore = "needs a live SQL Server"]
fn groups_take_no_more_round_trips_than_their_tables_alone() {
    let groups =
        (0..6).map(|n| format!("[group.g{n}]\ntables = ['t{}', 't{}']\n", 2 * n, 2 * n + 1));
    let [grouped, alone] = [groups.collect(), String::new()].map(|groups| {
        let (mut s, tables) = (Scene::sql_server(), numbered_tables(12));
        s.configure(format!("parallel = 1\n{groups}"));
        add_row(&s, 1, &tables, 12);
        s.sync();
        add_row(&s, 2, &tables, 12);
        [kinds_of_sync(&mut s).len(), kinds_of_sync(&mut s).len()]
    });
    assert!(
        grouped[0] <= alone[0] && grouped[1] <= alone[1],
        "{grouped:?} and {alone:?}"
    );
}
