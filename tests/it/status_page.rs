//! The status page, as a browser shows it on a phone and on a desktop.
//!
//! `docs/guides/status.png` is `target/tmp/status-1200.png`, which the first test writes.

mod browser;

use std::path::PathBuf;

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::support::lake::{folder_time, present_folder};
use crate::support::{Scene, Table};
use browser::{Browser, DESKTOP, PHONE};

const SECRET: &str = "secret-cell";

#[track_caller]
fn write_page(s: &Scene, flags: &str, exit_code: i32) -> PathBuf {
    s.run(&format!("status --html page.html {flags}"), exit_code);
    s.path("page.html")
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    assert!(
        phrases.iter().all(|phrase| text.contains(phrase)),
        "not all of {phrases:?} are in:\n{text}"
    );
}

#[track_caller]
fn assert_fits_and_fetches_nothing(browser: &mut Browser, width: u32) {
    let found = browser.eval(
        "[document.documentElement.scrollWidth, performance.getEntriesByType('resource').length]",
    );
    assert_eq!(found, json!([width, 0]));
}

/// `contact` is stopped, `custtrans` has quarantined rows, `inventtrans` is in its first load,
/// and `account` and `custtable` are well. There have been four syncs.
fn troubled_profile() -> Scene {
    let s = Scene::sqlite();
    let names = [
        "account",
        "contact",
        "custtable",
        "custtrans",
        "inventtrans",
    ];
    let tables = names.map(|name| Table::new(name, &["amountcur:decimal:2"]));
    let (t, first) = (&tables[0], present_folder() - 4);
    let rows = |keys: std::ops::Range<u64>, cell| -> Vec<_> {
        keys.map(|key| t.upsert(key, 1, &[cell])).collect()
    };
    for (n, count) in (first..).zip([1200, 300, 750, 90]) {
        let start = u64::from(n) * 10_000;
        let good = rows(start..start + count, "1.50");
        let (mut contact, mut custtrans) = (good[..40].to_vec(), good.clone());
        let is_last = n == first + 3;
        if is_last {
            contact = vec![format!("cut,{SECRET}")];
            custtrans.extend(rows(1..4, SECRET));
        }
        let files = [
            ("account/2026.csv", &good[..good.len() / 3]),
            ("contact/2026.csv", &contact),
            ("custtable/2026.csv", &good[..25]),
            ("custtrans/2026.csv", &custtrans),
            ("inventtrans/2026.csv", &good),
        ];
        s.lake.folder(n, &tables.each_ref(), &files);
        s.run(
            "sync --table account,contact,custtable,custtrans",
            is_last.into(),
        );
        s.run(
            "sync --table inventtrans --time-budget 0 --batch-rows 240",
            0,
        );
    }
    s
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn each_problem_is_in_place_at_both_widths_and_a_table_opens_by_touch_and_by_keyboard() {
    let s = troubled_profile();
    let (page, mut browser) = (write_page(&s, "", 1), Browser::start());
    assert!(!std::fs::read_to_string(&page).unwrap().contains(SECRET));
    let through = folder_time(&s.lake.open_folder())
        .format("%F %T")
        .to_string();
    for width in [DESKTOP, PHONE] {
        browser.open(&page, width);
        assert_eq!(browser.text("h1"), "Not all data can be trusted");
        assert_eq!(
            browser.texts(".counts li"),
            [
                "5 tables",
                "1 stopped",
                "1 in need of attention",
                "1 behind",
                "2 ok",
                "1 with quarantined rows"
            ]
        );
        assert_eq!(
            browser.texts(".name"),
            [
                "contact",
                "custtrans",
                "inventtrans",
                "account",
                "custtable"
            ]
        );
        let tables = browser.texts(".table");
        assert_has(
            &tables[0],
            &["Cause:", "row 1", "Next step:", "misaligned_rows"],
        );
        assert_has(
            &tables[1],
            &["3 rows: column amountcur", "quarantine list custtrans"],
        );
        assert_has(
            &tables[2],
            &[
                "not loaded yet",
                "First load: 960 rows so far, 41%, about",
                "left",
            ],
        );
        assert_has(&tables[3], &["Complete up to", &through, " ago)"]);
        assert!(!tables[3].contains("Cursor") && browser.texts("#old, td").is_empty());
        assert_fits_and_fetches_nothing(&mut browser, width);

        if width == PHONE {
            browser.tap("summary");
        } else {
            // The filter comes first.
            for key in ["Tab", "Tab", "Enter"] {
                browser.press(key);
            }
        }
        assert_eq!(
            browser.texts("th"),
            ["Started (UTC)", "Duration", "Rows", "Lag"]
        );
        assert_eq!(browser.texts("td:nth-child(3)"), ["0", "40", "40", "40"]);
        let started = browser.texts("td:first-child");
        // The table's note has the run's error already, and stays above the runs.
        assert!(started[0].ends_with("stopped") && browser.texts(".error").is_empty());
        let top = |query| format!("one('{query}').getBoundingClientRect().top");
        assert_eq!(
            browser.eval(&format!("{} < {}", top(".table > .note"), top(".more"))),
            true
        );
        for spans in ["td:nth-child(2)", "td:nth-child(4)"].map(|query| browser.texts(query)) {
            assert!(
                spans.iter().all(|span| span.ends_with(['s', 'm'])),
                "{spans:?}"
            );
        }
        assert_eq!(
            browser.texts(".key"),
            ["Rows changed (left)", "Lag (right)", "Stopped"]
        );
        let scale = browser.texts("svg text");
        assert_eq!(
            [&scale[0], &scale[1], &scale[3], &scale[5]],
            ["40", "0", "0s", started[0].trim_end_matches(" stopped")]
        );
        assert_has(&browser.text("dl"), &["Cursor", "contact/2026.csv, row 0"]);
        assert_fits_and_fetches_nothing(&mut browser, width);
        browser.screenshot(&format!("status-{width}.png"));
    }
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn headline_is_green_only_when_nothing_speaks_against_the_data() {
    let (mut s, mut browser) = (Scene::sqlite(), Browser::start());
    let mut header = |s: &Scene, flags, exit_code, headline: &str| {
        browser.open(&write_page(s, flags, exit_code), PHONE);
        assert_eq!(browser.text("h1"), headline);
        let is_green = !browser.texts("h1.ok").is_empty();
        assert_eq!(is_green, headline == "The data can be trusted");
        assert_fits_and_fetches_nothing(&mut browser, PHONE);
        browser.text("header")
    };
    let (t, now) = (Table::new("t", &["n:int64"]), present_folder());
    s.lake
        .add(1, &t, &[1, 2].map(|key| t.upsert(key, 1, &["1"])));
    assert_has(
        &header(&s, "", 0, "No sync has ever run"),
        &["Run tidemark sync"],
    );
    s.run("sync --time-budget 0 --batch-rows 1", 0);
    header(&s, "", 0, "Not all data is loaded yet");
    s.sync();
    let silent = header(&s, "", 0, "The data may be out of date");
    assert_has(&silent, &["the export has finished nothing", "Power Apps"]);
    header(&s, "--max-lag 1h", 1, "The data is out of date");

    s.lake.add(2, &t, &[]);
    s.lake.add(now - 2, &t, &[t.upsert(3, 1, &["bad"])]);
    s.run("sync", 1);
    let quarantined = header(&s, "", 1, "Not all data can be trusted");
    assert_has(&quarantined, &["1 with quarantined rows"]);
    s.lake.add(now - 1, &t, &[t.upsert(3, 2, &["3"])]);
    s.sync();
    let well = header(&s, "", 0, "The data can be trusted");
    assert_has(&well, &["Every table is complete up to", "Last sync"]);

    s.backdate("last_sync_utc", TimeDelta::hours(49));
    s.backdate("complete_through_utc", TimeDelta::hours(49));
    let dead_timer = header(&s, "", 0, "The data may be out of date");
    assert_has(&dead_timer, &["no sync has run", "2d 1h ago"]);
    s.sync();
    header(&s, "--tables none*", 0, "No table is selected");
    s.run("sync --after-sync nonsense", 1);
    header(
        &s,
        "--after-sync nonsense",
        1,
        "The tables can be trusted, but after_sync has failed",
    );
    let nowhere = header(
        &s,
        "--target sqlite:lake/model.json",
        1,
        "The status cannot be read",
    );
    assert_has(&nowhere, &["Cause:", "Next step:"]);
    s.lake.write("Changelog/changelog.info", "notes");
    let unreadable = header(&s, "", 1, "The source cannot be read");
    assert_has(&unreadable, &["Cause:", "changelog.info", "Next step:"]);
    s.env.remove("TIDEMARK_SOURCE");
    assert_has(
        &header(&s, "", 0, "The data may be out of date"),
        &["could not be asked"],
    );
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn page_that_has_grown_old_says_so() {
    let (s, t, mut browser) = (Scene::sqlite(), Table::plain(), Browser::start());
    s.lake
        .add(present_folder() - 1, &t, &[t.upsert(1, 1, &["a"])]);
    s.sync();
    let status = s.run("status --json --html page.html", 0).json();
    let page = s.path("page.html");
    browser.open(&page, PHONE);
    let colour = "getComputedStyle(one('h1')).color";
    let green = browser.eval(colour);
    assert_eq!(browser.text("#old"), "");
    // A tab that is shown again three hours later.
    browser.eval(
        "[Date.now = (now => () => now + 3 * 3600e3)(Date.now()), \
         document.dispatchEvent(new Event('visibilitychange'))]",
    );
    assert_has(&browser.text("#old"), &["This page is 3 hours old"]);
    assert_ne!(browser.eval(colour), green);

    // A file that was written five days ago.
    let then = (Utc::now() - TimeDelta::hours(121)).format("%FT%TZ");
    let html = std::fs::read_to_string(&page).unwrap();
    let checked = status["checked_utc"].as_str().unwrap();
    std::fs::write(&page, html.replace(checked, &then.to_string())).unwrap();
    browser.open(&page, PHONE);
    assert_has(&browser.text("#old"), &["This page is 5 days old"]);
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn among_a_thousand_busy_tables_the_stopped_one_is_first_and_the_filter_finds_any() {
    let s = Scene::sqlite();
    let tables: Vec<_> = (0..1000)
        .map(|n| Table::new(&format!("Table{n:03}"), &["name:string"]))
        .collect();
    let files = [("Table900/1.csv", &["cut,off".to_owned()][..])];
    s.lake.folder(1, &tables.iter().collect::<Vec<_>>(), &files);
    s.run("sync", 1);
    // Every table gets as many runs as the page shows.
    s.query(
        "WITH RECURSIVE earlier (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM earlier WHERE n < 24) \
         INSERT INTO {rep}runs (table_id, started_utc, finished_utc, state, records, batches, inserted, \
         updated, deleted, quarantined, lag_seconds) \
         SELECT table_id, strftime('%Y-%m-%dT%H:%M:%S.0000000', 'now', -n || ' hours'), \
         strftime('%Y-%m-%dT%H:%M:%S.5000000', 'now', -n || ' hours'), 'ok', 1, 1, n * 4321987, 0, 0, 0, n * 50 \
         FROM {rep}tables, earlier",
    );
    let (page, mut browser) = (write_page(&s, "", 1), Browser::start());
    assert!(page.metadata().unwrap().len() < 5 << 20);
    for width in [DESKTOP, PHONE] {
        browser.open(&page, width);
        let names = browser.texts(".name");
        assert_eq!((names.len(), &*names[0]), (1000, "Table900"));
        // A page is as slow as it has elements, and a closed table has none for its runs.
        assert!(browser.eval("all('*').length").as_u64() < Some(20_000));
        println!("at {width} px: {:.2} s of CPU", browser.cpu_seconds());
        assert_fits_and_fetches_nothing(&mut browser, width);
        for (words, found) in [
            ("STOPPED", &["Table900"][..]),
            ("nothing", &[]),
            ("*e90*0", &["Table900"]),
            ("able9*", &[]),
            ("dbo.table002", &["Table002"]),
            ("ok e001", &["Table001"]),
        ] {
            browser.type_into("#filter", words);
            assert_eq!(browser.texts(".name"), found);
        }
        assert_eq!(browser.text("#shown"), "1 of 1000 shown");
        browser.press("Tab");
        browser.press("Enter");
        assert_eq!(browser.texts("tbody tr").len(), 24);
        assert_fits_and_fetches_nothing(&mut browser, width);
        browser.screenshot(&format!("status-busy-{width}.png"));
        browser.type_into("#filter", " ");
        assert_eq!(browser.texts(".name").len(), 1000);
    }
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn long_name_that_looks_like_markup_stays_text_and_fits() {
    let name = format!("\"><i class='x'>&amp;{}", "w".repeat(90));
    let (s, t) = (Scene::sqlite(), Table::new(&name, &["name:string"]));
    s.lake
        .add(1, &t, &[t.upsert(1, 1, &["a"]), "cut,off".into()]);
    s.run("sync", 1);
    let mut browser = Browser::start();
    browser.open(&write_page(&s, "", 1), PHONE);
    browser.type_into("#filter", "&amp;");
    browser.tap("summary");
    assert_eq!(browser.texts(".name"), [name.as_str()]);
    for place in [".table > .note", "dl"] {
        assert_has(&browser.text(place), &[&name]);
    }
    assert_eq!(browser.eval("all('i').length"), 0);
    assert_fits_and_fetches_nothing(&mut browser, PHONE);
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn cause_of_many_tables_is_told_once_and_the_list_keeps_its_focus_and_its_filter() {
    let (s, tables) = (Scene::sqlite(), crate::costs::numbered_tables(60));
    crate::costs::add_row(&s, 1, &tables, 60);
    s.sync();
    let said = s.run("status --max-lag 1h", 1).said;
    assert_eq!(said.matches("Power Apps").count(), 1, "{said}");
    let (page, mut browser) = (write_page(&s, "--max-lag 1h", 1), Browser::start());
    browser.open(&page, DESKTOP);
    assert_has(
        &browser.text("header"),
        &["The data is out of date", "60 tables: ", "Power Apps"],
    );
    assert_eq!(browser.text("body").matches("Power Apps").count(), 1);

    // The focus goes up the list, as with Shift+Tab.
    let is_hidden = "all('summary').reverse().some(line => (line.focus(), \
        line.getBoundingClientRect().top < one('.headings').getBoundingClientRect().bottom - 1))";
    assert_eq!(browser.eval(is_hidden), false);

    browser.type_into("#filter", "in need of attention t5*");
    assert_eq!(browser.texts(".name").len(), 11);
    // On the way back a browser fills the box in, without an event of the box's own.
    browser.eval("[one('#filter').value = 't59', dispatchEvent(new Event('pageshow'))]");
    browser.eval("new Promise(done => setTimeout(done, 20))");
    assert_eq!(browser.texts(".name"), ["t59"]);
    browser.open(&page, PHONE);
    assert_has(&browser.texts(".table")[0], &[" UTC"]);
    browser.screenshot("status-stale-phone.png");
}

#[test]
fn page_names_what_a_group_lacks_and_a_step_that_clears_a_misaligned_row() {
    let (s, t) = (Scene::sqlite(), Table::new("t", &["a\u{202e}b:int64"]));
    s.configure("misaligned_rows = 'quarantine'\n[group.g]\ntables = ['t']");
    s.lake.add(
        1,
        &t,
        &[
            t.upsert(1, 1, &["1"]),
            t.upsert(2, 1, &["many"]),
            t.upsert(3, 1, &["1"]) + ",more",
        ],
    );
    s.run("sync", 1);
    let page = std::fs::read_to_string(write_page(&s, "", 1)).unwrap();
    assert_has(
        &page,
        &[
            "but lacks 2 quarantined rows",
            "mend its file",
            "2 quarantined</span>",
            "> row</span>",
        ],
    );
    assert!(!page.contains("complete up to <") && !page.contains('\u{202e}'));
}
