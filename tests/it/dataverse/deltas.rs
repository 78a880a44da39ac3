//! Following a table from link to link.

use std::sync::{Arc, Mutex};

use super::model::Entity;
use super::server::Asked;
use super::server::Org;
use super::{accounts, assert_mirrors, comes_about, start_sync, sync_in_steps, with_accounts};
use crate::support::{Scene, key, rounds};

#[test]
fn delta_inserts_updates_and_deletes_and_passes_over_a_row_never_seen() {
    for mode in ["soft", "hard"] {
        with_accounts(3, |s, org| {
            s.set("TIDEMARK_DELETE_MODE", mode);
            s.sync();
            let before = s.rows("account");
            org.name(1, "changed");
            org.delete(2);
            [4, 5].into_iter().for_each(|n| org.name(n, "new"));
            org.delete(5);
            let report = &s.run("sync --json", 0).json()["tables"][0];
            assert_eq!(
                [&report["inserted"], &report["updated"], &report["deleted"]],
                [1, 1, 1]
            );
            assert_mirrors(s, org);
            let after = s.rows("account");
            assert_eq!(
                (after.len(), &after[&key(3)]),
                (if mode == "soft" { 4 } else { 3 }, &before[&key(3)])
            );
            [2, 5].into_iter().for_each(|n| org.name(n, "back"));
            s.sync();
            assert_mirrors(s, org);
        });
    }
}

#[test]
fn first_load_goes_on_from_its_page_and_misses_no_change_made_meanwhile() {
    with_accounts(7, |s, org| {
        s.run("sync --time-budget 0 --batch-rows 2", 0);
        assert_eq!(s.live("account", "name"), ["a1", "a2"]);
        s.run("changes account --kind snapshot", 1);
        org.delete(1);
        org.name(2, "changed after it was read");
        org.name(7, "changed before it was read");
        org.requests();
        sync_in_steps(s, 2, || ());
        let starts_over = |it: &Asked| !it.is_metadata() && it.query.len() == 1;
        assert!(!org.requests().iter().any(starts_over));
        assert_mirrors(s, org);
    });
}

#[test]
fn key_that_one_delta_deletes_and_upserts_is_read_again() {
    for deletes_first in [false, true] {
        with_accounts(3, |s, org| {
            org.state().deletes_first = deletes_first;
            s.sync();
            // In one page, in several pages of one run, and in several runs.
            for (round, flags) in ["", "--batch-rows 1", "--batch-rows 1 --time-budget 0"]
                .into_iter()
                .enumerate()
            {
                org.delete(1);
                [1, 2, 3]
                    .into_iter()
                    .for_each(|n| org.name(n, &format!("round {round}")));
                org.delete(3);
                org.requests();
                s.run(&format!("sync {flags}"), 0);
                s.sync();
                assert_mirrors(s, org);
                assert!(org.requests().iter().any(|it| {
                    it.query
                        .get("$filter")
                        .is_some_and(|it| it.contains(&key(1)))
                }));
            }
        });
    }
}

#[test]
fn row_that_is_gone_when_read_again_is_deleted_though_its_upsert_came_last() {
    with_accounts(1, |s, org| {
        org.state().deletes_first = true;
        s.sync();
        org.delete(1);
        org.name(1, "briefly back");
        org.tamper(|asked, reply| {
            if asked.has("$filter") {
                reply.edit(|page| page["value"] = serde_json::json!([]));
            }
        });
        s.sync();
        assert!(s.live("account", "name").is_empty());
    });
}

#[test]
fn many_deletes_after_a_resume_cost_few_requests() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 600);
    s.sync();
    org.name(1, "changed");
    (2..=600).for_each(|n| org.delete(n));
    s.run("sync --time-budget 0 --batch-rows 200", 0);
    org.requests();
    s.sync();
    assert_eq!(s.live("account", "name"), ["changed"]);
    assert_eq!(
        org.requests().iter().filter(|it| it.has("$filter")).count(),
        4
    );
}

#[test]
fn idle_tick_asks_once_per_table_and_writes_nothing() {
    crate::support::on_each_target(|s| {
        let org = Org::start(s, ["account", "contact"].map(Entity::new));
        for metadata_version in [Some(1), None] {
            org.state().metadata_version = metadata_version;
            org.name(1, "new");
            s.sync();
            let before = s.state("account");
            org.requests();
            assert_eq!(
                s.run("sync --json", 0).json()["tables"],
                serde_json::json!([])
            );
            assert_eq!(
                org.requests()
                    .iter()
                    .map(|it| it.has("$deltatoken"))
                    .collect::<Vec<_>>(),
                [true; 2]
            );
            assert_eq!(s.state("account")["published_utc"], before["published_utc"]);
        }
    });
}

#[test]
fn pages_download_while_an_earlier_one_is_applied() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 6);
    let db = Arc::new(Mutex::new(
        rusqlite::Connection::open(s.path("target.db")).unwrap(),
    ));
    let locker = db.clone();
    org.tamper(move |asked, _| {
        if !asked.is_metadata()
            && asked.query["$select"].contains("name")
            && !asked.has("$skiptoken")
        {
            locker
                .lock()
                .unwrap()
                .execute_batch("BEGIN IMMEDIATE")
                .unwrap();
        }
    });
    let mut sync = start_sync(s, &["--batch-rows", "1"]);
    let is_ahead = comes_about(30, || {
        org.state()
            .asked
            .iter()
            .filter(|it| it.has("$skiptoken"))
            .count()
            == 2
    });
    let stored = s.rows("account").len();
    db.lock().unwrap().execute_batch("ROLLBACK").unwrap();
    assert_eq!(
        (sync.wait().unwrap().success(), is_ahead, stored),
        (true, true, 0)
    );
    assert_mirrors(s, &org);
}

#[test]
fn bad_values_are_quarantined_until_their_rows_change() {
    with_accounts(5, |s, org| {
        org.add_column("staff");
        s.sync();
        org.put("account", 1, &[("name", r#""private""#), ("staff", "1.5")]);
        org.put("account", 2, &[("name", r#""half \ud83d""#)]);
        org.put(
            "account",
            3,
            &[(
                "name",
                &format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)),
            )],
        );
        org.name(4, "good");
        let sync = s.run("sync", 1);
        sync.says(&[
            "`staff` is not a whole number",
            "`name` holds half a surrogate",
            "`name` holds nested JSON",
        ]);
        assert!(!sync.said.contains("private"));
        assert_eq!(s.live("account", "name"), ["a1", "a2", "a3", "good", "a5"]);
        s.run("quarantine list --json", 0).says(&[
            &format!("account_rows({})", key(1)),
            "1.5",
            "ud83d",
        ]);
        s.run("reload account", 1);
        assert_eq!(
            s.live("account", "name").len(),
            5,
            "a row that cannot be read is not taken for deleted"
        );

        [1, 2].into_iter().for_each(|n| org.name(n, "mended"));
        org.delete(3);
        s.sync();
        s.run("status", 0);
        assert_mirrors(s, org);
    });
}

#[test]
fn history_keeps_each_version_that_was_read_and_ends_it_at_the_next_or_a_delete() {
    with_accounts(2, |s, org| {
        s.set("TIDEMARK_HISTORY", true);
        s.sync();
        org.name(1, "second");
        s.sync();
        org.delete(1);
        s.sync();
        org.name(1, "reborn");
        org.delete(2);
        org.state().link_epoch += 1;
        s.sync_with_consent();
        let history = || s.query("SELECT * FROM {s}account_history ORDER BY versionnumber");
        let spans = |rows: &[crate::support::db::Row]| -> Vec<[String; 3]> {
            rows.iter()
                .map(|row| ["name", "_valid_from_utc", "_valid_to_utc"].map(|it| row[it].clone()))
                .collect()
        };
        let [first, swept, second, reborn] = spans(&history()).try_into().unwrap();
        assert_eq!(
            [&first[0], &swept[0], &second[0], &reborn[0]],
            ["a1", "a2", "second", "reborn"]
        );
        assert!(first[2] == second[1] && second[1] < second[2] && second[2] < reborn[1]);
        assert_eq!(
            [&swept, &reborn].map(|span| span[2] == crate::support::db::NULL),
            [false, true]
        );
        s.run("reload account", 0);
        assert_eq!(spans(&history()), [first, swept, second, reborn]);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn large_load_stays_under_128_mb() {
    let (s, rows) = (
        &mut Scene::sqlite(),
        rounds("TIDEMARK_TEST_DATAVERSE_ROWS", 12_000),
    );
    let entity = Entity::new("account")
        .with("revenue", "Money")
        .with("modifiedon", "DateTime");
    let org = Org::start(
        s,
        [entity.with("ownerid", "Owner").with("address", "String")],
    );
    let (owner, address) = (
        format!("\"{}\"", key(1)),
        format!("\"{}\"", "street ".repeat(12)),
    );
    for n in 0..rows {
        let (name, time) = (format!("\"account {n}\""), r#""2026-01-31T08:00:00Z""#);
        let cells = [
            ("revenue", "1234.5678"),
            ("modifiedon", time),
            ("_ownerid_value", &owner),
            ("address", &address),
        ];
        org.put("account", n, &[&cells[..], &[("name", &name)]].concat());
    }
    let (mut sync, mut peak_kb) = (start_sync(s, &[]), 0);
    let status = format!("/proc/{}/status", sync.id());
    comes_about(3600, || {
        let text = std::fs::read_to_string(&status).unwrap_or_default();
        let kb = text.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        });
        peak_kb = kb.unwrap_or(peak_kb);
        sync.try_wait().unwrap().is_some()
    });
    println!("{rows} rows, peak {peak_kb} kB");
    assert!(
        sync.wait().unwrap().success() && (1..128 << 10).contains(&peak_kb),
        "peak {peak_kb} kB"
    );
    assert_eq!(
        s.query("SELECT COUNT(*) AS n FROM account")[0]["n"],
        rows.to_string()
    );
}
