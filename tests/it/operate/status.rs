//! `status`, the view beside it, and the run log.

use chrono::Utc;
use serde_json::Value;

use super::{abc, first_table};
use crate::support::db::NULL;
use crate::support::lake::folder_time;
use crate::support::{Scene, Table, folder, on_each_target};

/// Whether a lag is the age of the folder, give or take the time that a slow test needs.
fn is_age_of(lag: u64, n: u32) -> bool {
    let opened = folder_time(&folder(n)).and_utc();
    lag.abs_diff((Utc::now() - opened).num_seconds() as u64) < 300
}

fn lag(table: &Value) -> u64 {
    table["lag_seconds"].as_u64().unwrap()
}

#[test]
fn lag_is_the_age_of_the_oldest_work_so_an_idle_table_is_not_late() {
    on_each_target(|s| {
        let [busy, idle, torn] =
            ["busy", "idle", "torn"].map(|name| Table::new(name, &["name:string"]));
        let (all, row) = ([&busy, &idle, &torn], [busy.upsert(1, 1, &["a"])]);
        s.lake.folder(
            1,
            &all,
            &[
                ("busy/1.csv", &row),
                ("idle/1.csv", &row),
                ("torn/1.csv", &row),
            ],
        );
        s.lake
            .folder(2, &all, &[("torn/1.csv", &["cut,off".into()])]);
        s.run("sync", 1);
        s.lake.folder(3, &all, &[]);
        s.lake.folder(4, &all, &[("busy/1.csv", &row)]);
        s.lake.folder(5, &all, &[("busy/1.csv", &row)]);

        let status = s.run("status --json", 1).json();
        let [torn, busy, idle] = [0, 1, 2].map(|at| &status["tables"][at]);
        assert_eq!(
            [&torn["state"], &busy["state"], &idle["state"]],
            ["stopped", "behind", "ok"]
        );
        assert!(
            is_age_of(lag(torn), 2) && is_age_of(lag(busy), 4) && lag(idle) == 0,
            "{status:#}"
        );
        assert_eq!(
            (&torn["error"]["kind"], &idle["rows"]),
            (&"misaligned".into(), &1.into())
        );
        s.run("status", 1).says(&[
            "stopped",
            "torn/1.csv, row 1",
            "misaligned_rows",
            &format!("before {}", folder(3)),
        ]);

        let [torn_view, idle_view] = ["torn", "idle"].map(|name| s.state(name));
        assert!(is_age_of(torn_view["lag_seconds"].parse().unwrap(), 2));
        assert_eq!(
            [&torn_view["state"], &torn_view["error_kind"]],
            ["stopped", "misaligned"]
        );
        assert_eq!(torn["error"]["remedy"], torn_view["remedy"]);
        assert_eq!(
            ["state", "lag_seconds", "row_count", "error"].map(|name| &idle_view[name]),
            ["ok", "0", "1", NULL]
        );
        assert!(
            idle["published_utc"]
                .as_str()
                .unwrap()
                .starts_with(&idle_view["published_utc"])
        );
    });
}

#[test]
fn table_that_was_never_loaded_is_as_late_as_the_first_folder() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        let table = first_table(s, "status", 0);
        assert_eq!(
            [&table["state"], &table["pending"]],
            ["behind", "the first load"]
        );
        assert!(is_age_of(lag(&table), 1), "{table}");
    });
}

#[test]
fn stored_state_is_shown_when_the_source_is_not_set_or_cannot_be_read() {
    on_each_target(|s| {
        abc(s);
        s.lake.write("model.json", "");
        s.lake.remove("Changelog");
        let status = s.run("status --json", 1).json();
        assert!(
            status["error"]["remedy"].is_string() && status["tables"][0]["rows"] == 3,
            "{status}"
        );
        s.env.remove("TIDEMARK_SOURCE");
        assert_eq!(first_table(s, "status", 0)["state"], "ok");
        s.run("status", 0).says(&["folder lake could not be asked"]);
    });
}

#[test]
fn retention_takes_old_runs_and_quarantined_text_and_leaves_the_alarm() {
    on_each_target(|s| {
        let t = Table::new("t", &["n:int64"]);
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &["bad"]), t.delete(2, 1)]);
        s.run("sync", 1);
        let ours = format!(
            "table_id IN (SELECT table_id FROM {{rep}}tables WHERE schema_name = '{}')",
            s.schema
        );
        let then = (Utc::now() - chrono::TimeDelta::days(10)).format("%Y-%m-%dT%H:%M:%S.0000000");
        s.query(&format!(
            "UPDATE {{rep}}runs SET started_utc = '{then}' WHERE {ours}"
        ));
        s.query(&format!(
            "UPDATE {{rep}}quarantine SET quarantined_utc = '{then}' WHERE {ours}"
        ));
        let counts = |s: &Scene| {
            ["runs", "quarantine", "tombstones"].map(|table| {
                s.query(&format!("SELECT table_id FROM {{rep}}{table} WHERE {ours}"))
                    .len()
            })
        };
        s.lake.add(2, &t, &[t.upsert(3, 1, &["3"])]);
        s.run("sync --retention-days 11", 0);
        assert_eq!(counts(s), [2, 1, 1]);
        s.lake.add(3, &t, &[t.upsert(4, 1, &["4"])]);
        s.run("sync --retention-days 9 --yes", 0)
            .says(&["1 quarantine entries", "retention_days"]);
        assert_eq!(counts(s), [2, 1, 1]);
        let listed = s.run("quarantine list --json", 0).json();
        assert_eq!(listed["entries"][0]["raw"], "");
        s.run("status", 1);
        s.run("quarantine replay --table t", 1);
        s.lake.add(4, &t, &[t.upsert(1, 2, &["1"])]);
        let cured = s.run("sync --retention-days 9", 0);
        assert!(!cured.said.contains("retention_days"));
        s.run("status", 0);
    });
}
