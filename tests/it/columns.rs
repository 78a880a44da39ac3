//! Keys, types, and how a table follows its source's columns.

use crate::support::db::NULL;
use crate::support::{Table, key, on_each_target};

#[test]
fn every_type_arrives_exactly() {
    on_each_target(|s| {
        let columns = [
            "from:string",
            "n:int64",
            "ok:boolean",
            "lat:double",
            "qty:decimal:6",
            "lon:decimal",
            "due:dateTime",
            "at:dateTimeOffset",
            "ref:guid",
        ];
        let t = Table::new("order", &columns);
        let (text, id) = (" a,\"b\"\r\nx'); DROP TABLE t; -- Größe 😀\\ ", key(9));
        let given = [
            text,
            "-9223372036854775808",
            "True",
            "1E-05",
            "922337203685477.580701",
            "-0.50",
            "10/9/2024 12:51:59 AM",
            "2021-06-25T01:21:12.123456+02:00",
            &id.to_uppercase(),
        ];
        let stored = [
            text,
            given[1],
            "1",
            "0.00001",
            given[4],
            "-0.5",
            "2024-10-09T00:51:59.0000000",
            "2021-06-24T23:21:12.1234560",
            &id,
        ];
        s.lake
            .add(1, &t, &[t.upsert(1, 1, &given), t.upsert(2, 1, &[])]);
        s.sync();
        let rows = s.rows("order");
        let cells =
            |n| columns.map(|column| rows[&key(n)][column.split(':').next().unwrap()].as_str());
        assert_eq!((cells(1), cells(2)), (stored, [NULL; 9]));
        s.run("verify", 0);
    });
}

#[test]
fn key_is_filled_from_the_id_and_a_source_isdeleted_deletes_nothing() {
    on_each_target(|s| {
        let (account, line) = (
            Table::new("account", &["accountid:guid"]),
            Table::new("salesline", &["isdeleted:int64", "recid:int64"]),
        );
        s.lake.folder(
            1,
            &[&account, &line],
            &[
                ("account/1.csv", &[account.upsert(1, 1, &[])]),
                ("salesline/1.csv", &[line.upsert(2, 1, &["1", "7"])]),
            ],
        );
        s.sync();
        assert_eq!(
            (
                s.live("account", "accountid"),
                s.live("salesline", "isdeleted_source")
            ),
            (vec![key(1)], vec!["1".into()])
        );
        let twin = format!(
            "INSERT INTO {{s}}account (Id, accountid, _created_utc, _updated_utc, IsDeleted) VALUES ('{}', '{}', '2026-01-01', '2026-01-01', 0)",
            key(2),
            key(1)
        );
        assert!(
            s.try_query(&twin).is_err() && s.try_query(&twin.replace(&key(1), &key(3))).is_ok()
        );
    });
}

#[test]
fn columns_are_added_and_widened_and_never_lost() {
    on_each_target(|s| {
        let (before, after) = (
            Table::new("t", &["name:string:3", "qty:int64", "old:string"]),
            Table::new("t", &["qty:decimal:2", "name:string:3"]),
        );
        s.lake.add(
            1,
            &before,
            &[
                before.upsert(1, 1, &["abc", "5", "kept"]),
                before.upsert(2, 1, &["abc", "6", "goes"]),
            ],
        );
        s.sync();
        s.query("CREATE INDEX mine ON {s}t (versionnumber)");
        let (wider, long) = (after.with("extra:string"), "x".repeat(4001));
        s.lake.add(
            2,
            &wider,
            &[
                after.upsert(2, 2, &["0.25", &long]),
                wider.upsert(3, 1, &["1", "c", "e"]),
            ],
        );
        s.sync();
        assert_eq!(s.live("t", "name"), ["abc", &long, "c"]);
        assert_eq!(
            [s.live("t", "qty"), s.live("t", "old"), s.live("t", "extra")],
            [["5", "0.25", "1"], ["kept", NULL, NULL], [NULL, NULL, "e"]]
        );
        assert!(
            s.try_query("CREATE INDEX mine ON {s}t (versionnumber)")
                .is_err(),
            "the user's index is gone"
        );
    });
}

#[test]
fn newly_selected_column_is_filled_and_one_left_out_never_arrives() {
    on_each_target(|s| {
        let t = Table::new(
            "t",
            &["name:string", "city:string", "secret:string", "qty:int64"],
        );
        s.lake.add(
            1,
            &t,
            &[
                t.upsert(1, 1, &["a", "Oslo", "hush", "1"]),
                t.upsert(2, 1, &["b", "", "hush", "many"]),
            ],
        );
        s.configure("[table.T]\ncolumns = ['Name', 'qty']");
        s.run("sync", 1);
        assert!(
            !s.rows("t")[&key(1)].contains_key("city")
                && !s.run("quarantine list --json", 0).said.contains("hush")
        );
        s.configure("[table.t]\nexclude_columns = ['secrte']");
        s.run("sync", 1)
            .says(&["`secrte`", "Did you mean `secret`?"]);
        s.configure("empty_text = 'empty'\n[table.t]\nexclude_columns = ['secret', 'qty']");
        s.sync_with_consent().says(&["`city` is newly selected"]);
        assert!(
            s.live("t", "city") == ["Oslo", ""] && !s.rows("t")[&key(1)].contains_key("secret")
        );
    });
}

#[test]
fn table_that_tidemark_did_not_make_is_left_alone() {
    on_each_target(|s| {
        let (t, u, v) = (
            Table::plain(),
            Table::new("u", &["name:string"]),
            Table::new("v", &[]),
        );
        s.lake.folder(1, &[&v], &[]);
        s.sync();
        for name in ["t", "stage_u"] {
            s.query(&format!("CREATE TABLE {{s}}{name} (n int)"));
            s.query(&format!("INSERT INTO {{s}}{name} VALUES (7)"));
        }
        s.lake.folder(
            2,
            &[&t, &u, &v],
            &[
                ("t/1.csv", &[t.upsert(1, 1, &["a"])]),
                ("u/1.csv", &[u.upsert(1, 1, &["a"])]),
            ],
        );
        s.run("sync", 1).says(&["`t` exists", "`stage_u` exists"]);
        s.run("reload --all --force", 1);
        for name in ["t", "stage_u"] {
            assert_eq!(
                s.query(&format!("SELECT * FROM {{s}}{name}")),
                [[("n".into(), "7".into())].into()]
            );
        }
    });
}

#[test]
fn dropped_staging_table_is_made_again() {
    on_each_target(|s| {
        let t = Table::plain();
        s.lake.add(1, &t, &[t.upsert(1, 1, &["a"])]);
        s.sync();
        s.query("DROP TABLE {s}stage_t");
        s.lake.add(2, &t, &[t.upsert(1, 2, &["b"])]);
        s.sync();
        assert_eq!(s.live("t", "name"), ["b"]);
    });
}

#[test]
fn id_and_sink_columns_are_verified_too() {
    on_each_target(|s| {
        let account = Table::new("account", &["accountid:guid"]);
        s.lake.add(
            1,
            &account,
            &[account.upsert(1, 1, &[]), account.upsert(2, 1, &[])],
        );
        s.sync();
        s.query(&format!(
            "UPDATE {{s}}account SET Id = '{}' WHERE Id = '{}'",
            key(9),
            key(1)
        ));
        s.query(&format!(
            "UPDATE {{s}}account SET SinkCreatedOn = NULL WHERE Id = '{}'",
            key(2)
        ));
        assert_eq!(
            s.run("verify --repair --json", 0).json()["tables"][0]["columns"],
            serde_json::json!(["Id", "SinkCreatedOn"])
        );
        assert_eq!(s.live("account", "id"), [key(1), key(2)]);
    });
}
