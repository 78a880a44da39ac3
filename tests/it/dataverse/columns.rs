//! Which tables and columns are read, and what their values become.

use serde_json::json;

use super::model::{Entity, option};
use super::server::{LOOKUP_TARGET, Org};
use super::{accounts, assert_mirrors};
use crate::support::db::NULL;
use crate::support::{Scene, key, on_each_target};

#[test]
fn source_without_tables_is_a_wrong_call_that_asks_nothing() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 1);
    s.env.remove("TIDEMARK_TABLES");
    s.run("sync", 2)
        .says(&["needs `tables`", "--tables account"]);
    assert!(org.requests().is_empty());
}

fn with_unreadable_tables(s: &mut Scene) -> Org {
    let elastic = Entity::new("new_elastic").but(|it| it.elastic = true);
    let untracked = Entity::new("new_untracked").but(|it| it.tracked = false);
    let org = Org::start(
        s,
        [
            Entity::new("account"),
            Entity::new("new_order"),
            elastic,
            untracked,
        ],
    );
    org.put("new_order", 1, &[("name", r#""order""#)]);
    org
}

#[test]
fn pattern_takes_the_tables_that_can_be_followed_and_names_the_others() {
    on_each_target(|s| {
        let org = with_unreadable_tables(s);
        s.set("TIDEMARK_TABLES", "NEW_*");
        s.sync().says(&["new_elastic", "new_untracked"]);
        assert_eq!(s.live("new_order", "name"), ["order"]);
        assert!(
            !["account", "new_elastic", "new_untracked"]
                .iter()
                .any(|table| s.has_table(table))
        );
        org.requests();
        s.sync();
        assert_eq!(org.requests().len(), 1, "the list of tables is remembered");
    });
}

#[test]
fn elastic_untracked_and_unknown_tables_stop_with_their_remedies_while_others_go_on() {
    let s = &mut Scene::sqlite();
    let org = with_unreadable_tables(s);
    s.set(
        "TIDEMARK_TABLES",
        "new_order,new_elastic,new_untracked,accounts",
    );
    let remedies = [
        "elastic table",
        "Synapse Link",
        "Track changes",
        "truncate-and-load",
        "logical name",
    ];
    s.run("sync", 1).says(&remedies);
    s.run("doctor", 1).says(&remedies);
    assert_eq!(s.live("new_order", "name"), ["order"]);
    org.state()
        .entities
        .get_mut("new_untracked")
        .unwrap()
        .tracked = true;
    s.run("sync --table new_untracked", 0);
    assert!(s.has_table("new_untracked"));
}

#[test]
fn activity_is_keyed_by_activityid_and_a_party_by_its_own_id() {
    on_each_target(|s| {
        let party = Entity::new("activityparty").with("activityid", "Lookup");
        let org = Org::start(
            s,
            [
                Entity::keyed("email", "activityid").with("to", "PartyList"),
                party,
            ],
        );
        org.put("email", 1, &[]);
        [2, 3].into_iter().for_each(|n| {
            org.put(
                "activityparty",
                n,
                &[("_activityid_value", &json!(key(1)).to_string())],
            )
        });
        s.sync();
        assert_eq!(s.live("email", "activityid"), [key(1)]);
        assert_eq!(s.live("activityparty", "activityid"), [key(1), key(1)]);
        let twin = format!(
            "UPDATE {{s}}activityparty SET activitypartyid = '{}'",
            key(2)
        );
        assert!(s.try_query(&twin).is_err(), "the key is unique");
    });
}

#[test]
fn many_to_many_table_is_followed_once_both_its_sides_are_tracked() {
    on_each_target(|s| {
        let links = Entity::new("accountleads").with("leadid", "Uniqueidentifier");
        let org = Org::start(
            s,
            [links.but(|it| (it.intersect, it.tracked) = (true, false))],
        );
        org.put("accountleads", 1, &[("leadid", &json!(key(9)).to_string())]);
        s.run("sync", 1).says(&["on both sides"]);
        org.state()
            .entities
            .get_mut("accountleads")
            .unwrap()
            .tracked = true;
        s.sync();
        assert_eq!(s.live("accountleads", "leadid"), [key(9)]);
    });
}

#[test]
fn every_type_arrives_exactly_and_an_absent_property_is_null() {
    let (guid, long) = (json!(key(9)).to_string(), "x".repeat(5000));
    let long_json = json!(long).to_string();
    let cases = [
        (
            "revenue",
            "Money",
            "922337203685477.5807",
            "922337203685477.5807",
        ),
        ("revenue_base", "Money", "-20000.1000", "-20000.1"),
        (
            "rate",
            "Decimal",
            "99999999999.0123456789",
            "99999999999.0123456789",
        ),
        ("tiny", "Decimal", "1E-10", "0.0000000001"),
        ("latitude", "Double", "47.63958", "47.63958"),
        ("big", "BigInt", "9007199254740993", "9007199254740993"),
        ("staff", "Integer", "-3", "-3"),
        ("donotcall", "Boolean", "true", "1"),
        ("industry", "Picklist", "100000001", "100000001"),
        ("colours", "MultiSelectPicklist", r#""2,3,8""#, "2,3,8"),
        (
            "modifiedon",
            "DateTime",
            r#""2026-01-31T08:00:00Z""#,
            "2026-01-31T08:00:00.0000000",
        ),
        (
            "birthday",
            "DateTime",
            r#""1753-01-01""#,
            "1753-01-01T00:00:00.0000000",
        ),
        ("objecttype", "EntityName", r#""contact""#, "contact"),
        ("contract", "File", &guid, &key(9)),
        (
            "motto",
            "String",
            r#"" \"q\"\n\u00e9\ud83d\ude00'; -- ""#,
            " \"q\"\né😀'; -- ",
        ),
        ("nothing", "String", r#""null""#, "null"),
        ("description", "Memo", &long_json, &long),
    ];
    on_each_target(|s| {
        let entity = cases.iter().fold(Entity::new("account"), |entity, case| {
            entity.with(case.0, case.1)
        });
        let org = Org::start(s, [entity]);
        org.put("account", 1, &cases.map(|(name, _, json, _)| (name, json)));
        s.sync();
        let row = &s.rows("account")[&key(1)];
        cases
            .iter()
            .for_each(|(name, _, _, stored)| assert_eq!(&row[*name], stored, "{name}"));
        s.run("verify", 0);

        org.state().omits_nulls = true;
        org.name(1, "bare");
        s.sync();
        let row = &s.rows("account")[&key(1)];
        cases
            .iter()
            .for_each(|(name, ..)| assert_eq!(row[*name], NULL, "{name}"));
    });
}

#[test]
fn lookups_are_named_as_in_an_export_and_what_cannot_be_read_is_not_asked_for() {
    on_each_target(|s| {
        let entity = Entity::new("account")
            .with("parentid", "Lookup")
            .with("customerid", "Customer")
            .with("ownerid", "Owner")
            .with_more("parentidname", "String", json!({"AttributeOf": "parentid"}))
            .with_more("password", "String", json!({"IsValidForRead": false}))
            .with_more(
                "internal",
                "Integer",
                json!({"IsValidODataAttribute": false}),
            )
            .with("statecodename", "Virtual")
            .with("entityimage", "Image");
        let org = Org::start(s, [entity]);
        let target = format!("_customerid_value@{LOOKUP_TARGET}");
        org.put(
            "account",
            1,
            &[
                ("_customerid_value", &json!(key(9)).to_string()),
                (&target, r#""contact""#),
            ],
        );
        s.sync();
        let row = &s.rows("account")[&key(1)];
        assert_eq!(
            [
                &row["customerid"],
                &row["customerid_entitytype"],
                &row["ownerid"]
            ],
            [&key(9), "contact", NULL]
        );
        let columns: Vec<_> = row
            .keys()
            .map(String::as_str)
            .filter(|name| !name.starts_with('_'))
            .collect();
        let wanted = "accountid customerid customerid_entitytype id isdeleted name ownerid ownerid_entitytype \
            parentid parentid_entitytype sinkcreatedon sinkmodifiedon versionnumber";
        assert_eq!(columns.join(" "), wanted);
    });
}

#[test]
fn only_selected_columns_are_asked_for_and_a_newly_selected_one_is_filled() {
    on_each_target(|s| {
        let org = accounts(s, 2);
        org.add_column("staff");
        s.configure("[table.account]\ncolumns = ['Name']");
        s.sync();
        assert_eq!(
            org.requests()
                .iter()
                .rfind(|it| !it.is_metadata())
                .unwrap()
                .query["$select"],
            "accountid,name,versionnumber"
        );
        s.configure("");
        s.sync_with_consent().says(&["`staff` is newly selected"]);
        assert_mirrors(s, &org);
    });
}

#[test]
fn table_too_wide_for_a_url_is_read_without_select_in_small_pages() {
    on_each_target(|s| {
        let org = accounts(s, 2);
        (0..450).for_each(|n| {
            org.add_column(&format!(
                "publisher_with_a_rather_long_column_name_number_{n:04}"
            ))
        });
        s.sync();
        org.delete(1);
        org.name(1, "again");
        s.sync();
        assert_mirrors(s, &org);
        assert!(
            org.requests()
                .iter()
                .all(|it| it.is_metadata() || it.page_size() < 100)
        );
    });
}

#[test]
fn longest_select_leaves_room_for_a_filter_on_many_keys() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 130);
    (0..185).for_each(|n| org.add_column(&format!("c{n:0124}")));
    s.sync();
    for n in 1..=130 {
        org.delete(n);
        org.name(n, "again");
    }
    s.sync();
    assert_eq!(s.live("account", "name"), ["again"; 130]);
    assert!(
        org.requests()
            .iter()
            .any(|it| it.has("$select") && it.has("$filter"))
    );
}

#[test]
fn version_comes_from_the_etag_where_the_table_has_no_such_column() {
    let s = &mut Scene::sqlite();
    let org = accounts(s, 2);
    org.alter(|entity| {
        entity
            .attributes
            .retain(|attribute| attribute.name != "versionnumber")
    });
    s.sync();
    assert_eq!(s.live("account", "versionnumber"), ["1", "2"]);
}

#[test]
fn labels_and_their_view_follow_the_metadata() {
    on_each_target(|s| {
        let set = |options: &[_]| json!({"OptionSet": {"Name": "own", "IsGlobal": false, "Options": options}});
        let global = json!({"Name": "colour", "IsGlobal": true, "Options": [option(2, "Red", "Rot"), option(3, "Blue", "Blau")]});
        let two = json!({"IsGlobal": false, "FalseOption": option(0, "No", "Nein"), "TrueOption": option(1, "Yes", "Ja")});
        let mut open = option(5, "Open", "Offen");
        open["State"] = 0.into();
        let entity = Entity::new("account")
            .with_more(
                "industry",
                "Picklist",
                set(&[option(1, "Mining", "Bergbau")]),
            )
            .with_more(
                "colours",
                "MultiSelectPicklist",
                json!({"GlobalOptionSet": global}),
            )
            .with_more(
                "colour",
                "Picklist",
                json!({"OptionSet": global, "GlobalOptionSet": global}),
            )
            .with_more("donotcall", "Boolean", json!({"OptionSet": two}))
            .with_more("statecode", "State", set(&[option(0, "Active", "Aktiv")]))
            .with_more("statuscode", "Status", set(&[open]))
            .with_more(
                "customerid",
                "Customer",
                json!({"Targets": ["account", "contact"]}),
            );
        let org = Org::start(s, [entity]);
        let cells = [
            ("industry", "1"),
            ("colours", r#""2,3""#),
            ("colour", "3"),
            ("donotcall", "true"),
            ("statecode", "0"),
            ("statuscode", "5"),
        ];
        org.put("account", 1, &cells);
        let labels = |s: &Scene| {
            let row = &s.rows("account_labeled")[&key(1)];
            cells.map(|(name, _)| row[&format!("{name}_label")].clone())
        };
        s.run("sync --labels", 0);
        assert_eq!(
            labels(s),
            ["Mining", "Red; Blue", "Blue", "Yes", "Active", "Open"]
        );
        let status = s
            .query("SELECT * FROM {s}StatusMetadata WHERE LocalizedLabelLanguageCode = 1033")
            .remove(0);
        assert_eq!(
            [
                &status["state"],
                &status["status"],
                &status["isuserlocalizedlabel"]
            ],
            ["0", "5", "1"]
        );
        assert_eq!(
            s.query(
                "SELECT * FROM {s}GlobalOptionsetMetadata WHERE GlobalOptionSetName = 'colour'"
            )
            .len(),
            8
        );
        assert_eq!(
            s.query("SELECT * FROM {s}TargetMetadata WHERE AttributeName = 'customerid'")
                .len(),
            2
        );

        org.alter(|entity| entity.attributes[3].more = set(&[option(1, "Farming", "Landbau")]));
        s.run("sync --labels --language 1031", 0);
        assert_eq!(
            labels(s),
            ["Landbau", "Rot; Blau", "Blau", "Ja", "Aktiv", "Offen"]
        );
    });
}
