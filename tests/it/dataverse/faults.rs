//! Throttling, tokens, and answers that are not what was asked for.

use std::time::Duration;

use serde_json::json;

use super::model::Entity;
use super::server::{Org, ROOT, Reply};
use super::{accounts, assert_mirrors, with_accounts};
use crate::support::Scene;

/// Takes the place of the first answer to a request for a later page.
fn fail_a_page_once(org: &Org, failure: Reply) {
    let mut failure = Some(failure);
    org.tamper(move |asked, reply| {
        if let Some(failure) = failure.take_if(|_| asked.has("$skiptoken")) {
            *reply = failure;
        }
    });
}

#[test]
fn throttle_within_the_budget_is_waited_out() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    fail_a_page_once(&org, Reply::throttle(1));
    assert_eq!(
        s.run("sync --json --batch-rows 1 --time-budget 600", 0)
            .json()["work_left"],
        false
    );
    let times: Vec<_> = org
        .requests()
        .iter()
        .filter(|it| it.has("$skiptoken"))
        .map(|it| it.at)
        .collect();
    assert!(times.len() == 2 && times[1] - times[0] >= Duration::from_secs(1));
    assert_mirrors(s, &org);
}

#[test]
fn throttle_beyond_the_budget_ends_the_run_well_and_the_next_goes_on() {
    with_accounts(3, |s, org| {
        org.tamper(|asked, reply| {
            if asked.has("$skiptoken") {
                *reply = Reply::throttle(300);
            }
        });
        let sync = s.run("sync --json --batch-rows 1 --time-budget 200", 0);
        assert_eq!(sync.says(&["longer pause"]).json()["work_left"], true);
        assert_eq!(
            org.requests()
                .iter()
                .filter(|it| it.has("$skiptoken"))
                .count(),
            1
        );
        org.behave();
        s.sync();
        assert_mirrors(s, org);
    });
}

#[test]
fn throttle_of_the_very_first_request_is_no_error() {
    for tables in ["account", "acc*"] {
        let s = &mut Scene::sqlite();
        let org = accounts(s, 1);
        s.set("TIDEMARK_TABLES", tables);
        org.tamper(|_, reply| *reply = Reply::throttle(300));
        assert_eq!(
            s.run("sync --json --time-budget 200", 0).json()["work_left"],
            true
        );
        assert_eq!(org.requests().len(), 1);
    }
}

#[test]
fn many_tables_at_once_stay_well_under_the_limit_of_concurrent_requests() {
    let s = &mut Scene::sqlite();
    let org = Org::start(s, (0..24).map(|n| Entity::new(&format!("t{n}"))));
    org.tamper(|_, reply| *reply = Reply::error(403, "0x80040220", "No read privilege."));
    org.state().latency = Duration::from_millis(500);
    s.run("sync --parallel 32", 1);
    let most = org.state().most_at_once;
    assert!((2..=16).contains(&most), "{most}");
}

#[test]
fn refused_token_is_renewed_and_a_second_refusal_names_the_remedy() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 9);
    org.state().token_life = Some(4);
    s.run("sync --batch-rows 1", 0);
    assert_mirrors(s, &org);
    assert!(org.state().tokens_issued > 3);
    org.state().token_life = Some(0);
    assert!(
        !s.run("sync", 1)
            .says(&["401", "application user"])
            .said
            .contains("secret")
    );
}

#[test]
fn passing_server_error_is_tried_again_from_the_cursor() {
    with_accounts(3, |s, org| {
        fail_a_page_once(org, Reply::error(503, "0x80040216", "Busy."));
        assert_eq!(
            s.run("sync --json --batch-rows 1", 0).json()["tables"][0]["inserted"],
            3
        );
        assert_mirrors(s, org);
    });
}

#[test]
fn link_or_redirect_to_another_origin_is_neither_followed_nor_kept() {
    let (s, other_scene) = (&mut Scene::sqlite(), &mut Scene::sqlite());
    let (org, other) = (accounts(s, 2), accounts(other_scene, 2));
    for way in ["@odata.nextLink", "@odata.deltaLink", "location"] {
        let address = format!("{}{ROOT}account_rows", other.server.origin);
        org.tamper(move |asked, reply| match way {
            _ if asked.is_metadata() => {}
            "location" => (reply.status, reply.headers) = (307, vec![(way, address.clone())]),
            _ => reply.edit(|page| page[way] = address.clone().into()),
        });
        s.run("sync", 1).says(&[if way == "location" {
            "307"
        } else {
            "another address"
        }]);
    }
    org.behave();
    s.sync();
    assert_mirrors(s, &org);
    assert!(other.requests().is_empty());
}

#[test]
fn unusable_page_stops_the_table_where_it_stands() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    s.sync();
    org.name(1, "changed");
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let page = |value: &str| {
        format!(
            r#"{{"@odata.deltaLink":"{}{ROOT}x","value":{value}}}"#,
            org.server.origin
        )
    };
    for (body, why) in [
        ("<html>Sign in</html>".to_owned(), "is not the JSON"),
        (page("[{}]")[..40].to_owned(), "is not the JSON"),
        (page(&deep), "is not the JSON"),
        (
            format!(r#"{{"value":[],"@Microsoft.Dynamics.CRM.globalmetadataversion":{deep}}}"#),
            "is not the JSON",
        ),
        (page(r#"[{"name":"keyless"}]"#), "row without an id"),
        (
            json!({"value": []}).to_string(),
            "neither a next link nor a delta link",
        ),
        (" ".repeat(129 << 20), "larger than 128 MB"),
    ] {
        org.tamper(move |asked, reply| {
            if !asked.is_metadata() {
                *reply = Reply::ok(&body);
            }
        });
        s.run("sync", 1).says(&[why]);
    }
    org.behave();
    assert!(!s.sync().said.contains("afresh"));
    assert_mirrors(s, &org);
}

#[test]
fn links_that_go_in_a_circle_end_the_read() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 3);
    let first = format!("{}{ROOT}account_rows", org.server.origin);
    org.tamper(move |asked, reply| {
        if asked.has("$skiptoken") {
            reply.edit(|page| page["@odata.nextLink"] = first.clone().into());
        }
    });
    s.run("sync --batch-rows 1 --time-budget 60", 1)
        .says(&["earlier page"]);
}

#[test]
fn unusable_metadata_stops_the_table_and_nulls_no_column() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 1);
    s.sync();
    org.alter(|_| ());
    org.name(1, "changed");
    let deep = format!(
        r#"{{"value":[{{"AttributeTypeName":{}"#,
        "[".repeat(100_000)
    );
    for (status, body, why) in [
        (200, r#"{"value":[]}"#.to_owned(), "without its key"),
        (200, deep, "is not the JSON"),
        (
            400,
            json!({"error": {"code": "0x0", "message": "Bad."}}).to_string(),
            "400 0x0: Bad",
        ),
    ] {
        org.tamper(move |asked, reply| {
            if asked.path.ends_with("/Attributes") {
                *reply = Reply {
                    status,
                    ..Reply::ok(&body)
                };
            }
        });
        assert!(!s.run("sync", 1).says(&[why]).said.contains("afresh"));
        assert_eq!(s.live("account", "name"), ["a1"]);
    }
}

#[test]
fn page_that_is_always_refused_stops_the_table_though_each_run_ends_before_it() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 3);
    org.tamper(|asked, reply| {
        if asked.has("$skiptoken") {
            *reply = Reply {
                status: 400,
                ..Reply::ok("{}")
            };
        }
    });
    let sync = "sync --batch-rows 1 --time-budget 0";
    let has_stopped = |_| {
        s.command(&Vec::from_iter(sync.split(' ')))
            .output()
            .unwrap();
        s.state("account")["state"] == "stopped"
    };
    assert!((0..12).any(has_stopped));
    for _ in 0..3 {
        s.run(sync, 1)
            .says(&["Reading afresh did not help", "`tidemark reload account`"]);
    }
    org.behave();
    s.run("reload account", 0);
    assert_mirrors(s, &org);
}
