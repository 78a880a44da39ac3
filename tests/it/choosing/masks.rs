//! `[mask]`.

use super::{KEY, feed, hash, hash_with, ledger, put, stored};
use crate::support::db::NULL;
use crate::support::{Scene, folder, key, on_each_target};

#[test]
fn hash_is_the_keyed_hash_of_the_text_and_other_types_need_a_mask_of_their_own() {
    on_each_target(|s| {
        s.set("TIDEMARK_MASK_KEY", "key");
        s.configure("[mask]\n'*' = 'hash'\nt.dataareaid = 'null'");
        let fox = "The quick brown fox jumps over the lazy dog";
        s.lake.add(
            1,
            &ledger(),
            &[
                put(1, 1, &[fox, "usmf", "7"]),
                put(2, 1, &["", "usmf", "8"]),
            ],
        );
        s.run("sync", 1).says(&["`qty`", "`null` or `keep`"]);
        assert!(!s.has_table("t"));
        s.configure("[mask]\n'*' = 'hash'\nt.dataareaid = 'null'\nqty = 'keep'");
        s.sync();
        // HMAC-SHA-256's usual example.
        let known = "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8";
        assert_eq!(s.live("t", "name"), [known, NULL]);
        assert_eq!(
            [s.live("t", "dataareaid"), s.live("t", "qty")],
            [[NULL, NULL], ["7", "8"]]
        );
        s.run("verify", 0);
    });
}

#[test]
fn new_mask_scrubs_table_history_and_quarantine_without_the_lake_and_in_steps() {
    on_each_target(|s| {
        let t = ledger();
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure("history = true");
        let rows = [
            put(1, 1, &["a", "usmf"]),
            put(1, 2, &["b", "usmf"]),
            put(2, 1, &["c"]),
            t.delete(2, 2),
            put(3, 1, &["d", "usmf", "x"]),
        ];
        s.lake.add(1, &t, &rows);
        s.lake.add(2, &t, &[put(4, 1, &["e"])]);
        s.run("sync", 1);
        feed(s);
        s.lake.remove(&folder(1));
        s.configure("history = true\nbatch_rows = 1\n[mask]\nname = 'hash'\ndataareaid = 'null'");
        s.run("plan", 0).says(&["the mask `hash` to `name`"]);
        let steps = (1..20)
            .find(|_| s.run("sync --yes --time-budget 0 --json", 0).json()["work_left"] == false);
        assert!(steps.unwrap() > 5);
        let sorted = |names: &[&str]| {
            let mut hashes: Vec<_> = names.iter().copied().map(hash).collect();
            hashes.sort();
            hashes
        };
        assert_eq!(stored(s, "t", "name"), sorted(&["b", "c", "e"]));
        assert_eq!(
            stored(s, "t_history", "name"),
            sorted(&["a", "b", "c", "e"])
        );
        assert_eq!(stored(s, "t_history", "dataareaid"), [NULL; 4]);
        assert_eq!(feed(s), ["upsert 1", "upsert 4"]);
        let said = s.run("quarantine list --json", 0).said;
        assert!(
            said.contains(&hash("d")) && !said.contains("usmf"),
            "{said}"
        );

        s.configure("history = true\n[mask]\nname = 'hash'\ndataareaid = 'null'\n[table.t]\ntypes = { qty = 'string' }");
        s.run("quarantine replay", 0);
        assert_eq!(s.rows("t")[&key(3)]["name"], hash("d"));
    });
}

#[test]
fn missing_key_is_a_settings_error_and_another_key_or_a_lifted_mask_takes_consent() {
    on_each_target(|s| {
        s.configure("[mask]\nname = 'hash'");
        s.lake.add(1, &ledger(), &[put(1, 1, &["a"])]);
        s.run("sync", 2).says(&["TIDEMARK_MASK_KEY"]);
        s.set(
            "TIDEMARK_MASK_KEY",
            "@Microsoft.KeyVault(VaultName=v;SecretName=s)",
        );
        s.run("sync", 2).says(&["has not resolved"]);
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.sync();
        s.env.remove("TIDEMARK_MASK_KEY");
        s.run("status", 0);

        s.set("TIDEMARK_MASK_KEY", "another");
        s.run("sync", 2).says(&["another mask or key for `name`"]);
        assert_eq!(s.live("t", "name"), [hash("a")]);
        s.sync_with_consent();
        assert_eq!(s.live("t", "name"), [hash_with("another", "a")]);

        s.configure("");
        s.sync_with_consent();
        assert_eq!(s.live("t", "name"), ["a"]);
    });
}

#[test]
fn mask_that_is_put_back_before_its_reload_has_ended_hashes_nothing_twice() {
    let mut s = Scene::sqlite();
    s.set("TIDEMARK_MASK_KEY", KEY);
    s.configure("[mask]\nname = 'hash'");
    s.lake.add(1, &ledger(), &[put(1, 1, &["a"])]);
    s.lake.add(2, &ledger(), &[put(2, 1, &["b"])]);
    s.sync();
    s.lake.remove(&folder(1));
    s.configure("");
    s.run("reload t --force --detach --yes", 0);
    s.configure("[mask]\nname = 'hash'");
    s.run("sync --yes", 0);
    assert_eq!(s.live("t", "name"), [NULL.to_owned(), hash("b")]);
}

#[test]
fn mask_that_cannot_hold_stops_its_table_before_it_is_made() {
    let cases = [
        ("qty = 'hash'", "`hash` is for text"),
        ("versionnumber = 'null'", "cannot be masked"),
        ("'t.id' = 'hash'", "cannot be masked"),
        ("'t.nam' = 'null'", "Did you mean `name`?"),
    ];
    for (mask, cause) in cases {
        let mut s = Scene::sqlite();
        s.set("TIDEMARK_MASK_KEY", KEY);
        s.configure(format!("[mask]\n{mask}"));
        s.lake.add(1, &ledger(), &[put(1, 1, &["a"])]);
        s.run("sync", 1).says(&[cause]);
        assert!(!s.has_table("t"));
    }
}

#[test]
fn newly_excluded_column_loses_its_stored_values_with_consent() {
    on_each_target(|s| {
        s.configure("history = true");
        s.lake.add(1, &ledger(), &[put(1, 1, &["a", "usmf"])]);
        s.sync();
        let excluded = "history = true\n[table.t]\nexclude_columns = ['name']";
        s.configure(excluded);
        s.run("plan", 0)
            .says(&["the values of 1 stored row and 1 version"]);
        s.sync_with_consent();
        assert_eq!(
            [stored(s, "t", "name"), stored(s, "t_history", "name")],
            [[NULL], [NULL]]
        );
        assert_eq!(stored(s, "t_history", "dataareaid"), ["usmf"]);
    });
}

#[test]
fn lifted_mask_fills_a_version_that_the_same_reload_ends() {
    on_each_target(|s| {
        s.configure("history = true\n[mask]\nname = 'null'");
        s.lake
            .add(1, &ledger(), &[put(1, 1, &["old", "usmf", "1"])]);
        s.sync();
        s.lake
            .add(2, &ledger(), &[put(1, 2, &["new", "usmf", "1"])]);
        s.configure("history = true");
        s.run("reload t --yes", 0);
        assert_eq!(stored(s, "t_history", "name"), ["new", "old"]);
    });
}
