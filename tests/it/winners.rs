//! Which change of a key wins, and what the operational columns then say.

use crate::support::db::NULL;
use crate::support::{Table, key, on_each_target};

#[test]
fn operational_columns_follow_a_row_through_its_life() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(
            1,
            &t,
            &[t.upsert(1, 1, &["new"]), t.upsert(2, 1, &["idle"])],
        );
        s.sync();
        let first = s.rows("t");
        s.lake.add(2, &t, &[t.upsert(1, 2, &["changed"])]);
        s.sync();
        let second = s.rows("t");
        s.lake.add(3, &t, &[t.delete(1, 3)]);
        assert_eq!(s.run("sync --json", 0).json()["tables"][0]["deleted"], 1);
        let third = s.rows("t");

        let [born, changed, deleted] = [&first, &second, &third].map(|rows| &rows[&key(1)]);
        assert!(
            born["_updated_utc"] < changed["_updated_utc"]
                && changed["_updated_utc"] < deleted["_updated_utc"]
        );
        assert_eq!(
            (&*changed["_deleted_utc"], &deleted["_deleted_utc"]),
            (NULL, &deleted["_updated_utc"])
        );
        assert_eq!(
            (
                &deleted["_created_utc"],
                &*deleted["name"],
                &*deleted["isdeleted"]
            ),
            (&born["_created_utc"], "changed", "1")
        );
        assert_eq!(third[&key(2)], first[&key(2)]);
        assert!(
            s.state("t")["published_utc"] >= deleted["_updated_utc"]
                && s.rows("stage_t").is_empty()
        );
    });
}

#[test]
fn deleted_row_stays_deleted_when_its_upsert_comes_again() {
    for mode in ["soft", "hard"] {
        on_each_target(|s| {
            let t = Table::plain();
            s.set("TIDEMARK_DELETE_MODE", mode);
            s.lake.add(
                1,
                &t,
                &[
                    t.upsert(1, 5, &["a"]),
                    t.upsert(2, 5, &["b"]),
                    t.upsert(3, 5, &["c"]),
                ],
            );
            s.lake.add(
                2,
                &t,
                &[
                    t.delete(1, 6),
                    t.row(&key(2), None, 900, None),
                    t.delete(4, 9),
                ],
            );
            s.sync();
            s.lake.add(
                3,
                &t,
                &[1, 2, 4].map(|n| t.row(&key(n), Some(5), 1800, Some(&["again"]))),
            );
            s.sync();
            assert_eq!(s.live("t", "name"), ["c"]);
            assert_eq!(s.rows("t").len(), if mode == "soft" { 4 } else { 1 });
            s.lake.add(
                4,
                &t,
                &[1, 2].map(|n| t.row(&key(n), Some(7), 2700, Some(&["anew"]))),
            );
            s.sync();
            assert_eq!(s.live("t", "name"), ["anew", "anew", "c"]);
        });
    }
}

#[test]
fn repeat_with_later_sink_times_does_not_move_the_stamp() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        s.sync();
        let before = s.rows("t").remove(&key(1)).unwrap();
        s.lake
            .add(2, &t, &[t.row(&key(1), Some(1), 900, Some(&["a"]))]);
        assert_eq!(s.run("sync --json", 0).json()["tables"][0]["updated"], 0);
        let after = s.rows("t").remove(&key(1)).unwrap();
        assert_eq!(
            (&after["_updated_utc"], &after["sinkcreatedon"]),
            (&before["_updated_utc"], &before["sinkcreatedon"])
        );
        assert!(after["sinkmodifiedon"] > before["sinkmodifiedon"]);
    });
}

#[test]
fn change_to_hard_deletes_removes_flagged_rows_and_changing_back_restores_none() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(1, 1, &["a"]),
                t.upsert(2, 1, &["b"]),
                t.upsert(3, 1, &["c"]),
                t.delete(1, 2),
                t.delete(3, 2),
            ],
        );
        s.sync();
        assert_eq!(s.rows("t").len(), 3);
        s.run("sync --delete-mode hard --batch-rows 1 --yes", 0);
        assert_eq!(s.rows("t").len(), 1);
        s.lake.add(2, &t, &[t.upsert(1, 1, &["a"])]);
        s.sync();
        assert_eq!(s.rows("t").into_keys().collect::<Vec<_>>(), [key(2)]);
    });
}
