//! Reading a table afresh: unasked, by `reload`, and as truncate-and-load.

use super::server::Reply;
use super::{accounts, assert_mirrors, sync_in_steps, with_accounts};
use crate::support::db::NULL;
use crate::support::{Scene, key};

#[test]
fn expired_token_starts_a_full_read_that_deletes_unseen_rows_only_once_it_is_complete() {
    with_accounts(6, |s, org| {
        s.sync();
        let before = s.rows("account");
        org.delete(1);
        org.name(2, "changed");
        org.state().link_epoch += 1;
        s.run("sync --time-budget 0 --batch-rows 2", 0)
            .says(&["delta token has expired", "read afresh"]);
        assert_eq!(s.rows("account"), before);

        org.tamper(|_, reply| *reply = Reply::error(403, "0x80040220", "No read privilege."));
        s.run("sync", 1);
        assert_eq!(s.rows("account"), before);
        org.behave();
        sync_in_steps(s, 2, || {
            let names = s.live("account", "name");
            assert!(
                names[0] == "a1" || names[0] == "changed",
                "deletes come last: {names:?}"
            );
        });
        assert_mirrors(s, org);
        assert_eq!(s.rows("account")[&key(3)], before[&key(3)]);
        org.delete(3);
        assert!(!s.sync().said.contains("afresh"));
        assert_mirrors(s, org);
    });
}

#[test]
fn first_load_whose_next_link_is_refused_starts_again_and_drops_what_has_gone() {
    with_accounts(4, |s, org| {
        s.run("sync --time-budget 0 --batch-rows 2", 0);
        org.delete(1);
        org.state().link_epoch += 1;
        s.sync().says(&["read afresh"]);
        assert_mirrors(s, org);
    });
}

#[test]
fn table_that_was_emptied_while_its_token_expired_ends_empty() {
    with_accounts(1, |s, org| {
        s.sync();
        org.delete(1);
        org.state().link_epoch += 1;
        s.sync_with_consent();
        assert_mirrors(s, org);
    });
}

#[test]
fn new_column_is_filled_by_a_full_read_and_a_removed_one_stays() {
    with_accounts(2, |s, org| {
        s.sync();
        org.add_column("staff");
        s.sync().says(&["new column `staff`", "read afresh"]);
        assert_eq!(s.live("account", "staff"), ["7", "7"]);

        org.alter(|entity| drop(entity.attributes.pop()));
        org.name(3, "after");
        s.sync();
        assert_mirrors(s, org);
        assert_eq!(s.rows("account")[&key(3)]["staff"], NULL);
        s.run("verify", 0);
    });
}

#[test]
fn schema_change_that_adds_no_selected_column_starts_no_full_read() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    s.configure("[table.account]\ncolumns = ['name']");
    s.sync();
    org.add_column("staff");
    org.requests();
    s.sync();
    assert!(
        org.requests()
            .iter()
            .all(|it| it.is_metadata() || it.has("$deltatoken"))
    );
    s.sync();
    assert_eq!(org.requests().len(), 1);
}

#[test]
fn new_column_is_found_with_the_next_change_where_pages_have_no_metadata_version() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    org.state().metadata_version = None;
    s.sync();
    org.add_column("staff");
    org.name(1, "changed");
    s.sync();
    assert_eq!(s.live("account", "staff"), [NULL, "7"]);
}

#[test]
fn reload_follows_a_restored_environment_and_can_be_left_to_the_next_sync() {
    with_accounts(3, |s, org| {
        org.name(1, "newer");
        s.sync();
        org.alter(|entity| {
            let mut row = entity.rows.pop_last().unwrap().1;
            row.cells.extend([
                ("name".into(), r#""older""#.into()),
                ("versionnumber".into(), "1".into()),
            ]);
            entity.put(1, row);
            entity.forget(&key(2));
        });
        s.run("reload account --from 2026-05-20T02.59.09Z", 2)
            .says(&["no timestamped folders"]);
        s.run("reload account --detach", 0);
        assert_eq!(s.live("account", "name"), ["newer", "a2", "a3"]);
        s.sync();
        assert_eq!(s.live("account", "name"), ["older", "a3"]);
    });
}

#[test]
fn truncate_and_load_keeps_active_rows_only_with_or_without_tracking() {
    for tracked in [true, false] {
        with_accounts(3, |s, org| {
            org.alter(|entity| entity.tracked = tracked);
            s.set("TIDEMARK_STRATEGY", "truncate-and-load");
            s.sync();
            org.delete(1);
            org.name(2, "changed");
            sync_in_steps(s, 1, || ());
            assert_mirrors(s, org);
            assert_eq!(s.rows("account").len(), 2);
            s.run("verify", 0);
            org.requests();
            s.sync();
            assert_eq!(
                org.requests().iter().all(|it| it.has("$deltatoken")),
                tracked,
                "only tracking shows no change"
            );

            [2, 3].into_iter().for_each(|n| org.delete(n));
            s.run("sync --every 1h", 0);
            s.run("sync", 1).says(&["no row at all"]);
            assert_eq!(s.rows("account").len(), 2);
        });
    }
}

#[test]
fn copied_table_can_be_followed_once_it_is_tracked() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    org.alter(|entity| entity.tracked = false);
    s.run("sync --strategy truncate-and-load", 0);
    s.run("sync", 1).says(&["Track changes"]);
    org.alter(|entity| entity.tracked = true);
    org.delete(1);
    s.sync();
    assert_mirrors(s, &org);
}
