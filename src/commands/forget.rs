//! Removes all that Tidemark remembers of a table, so that the next sync starts it anew.

use serde::Serialize;

use super::kept::kept_table;
use crate::batch::Order;
use crate::destination::{Access, Session, TargetSnapshot, catalogue};
use crate::error::{Kind, Result};
use crate::schema::{ID, TableName};
use crate::settings::{Selection, Settings};
use crate::sync::{Discovery, Engine, Operator, Risk, change_table, consent};
use crate::table::{
    Action, Alteration, Health, ShadowEnd, TableSlot, TableState, Write, other_source,
};
use crate::views::{self, ViewScope};
use crate::words::counted;

#[derive(Serialize)]
pub struct Forgotten {
    pub table: TableName,
    /// The tables and views that were dropped.
    pub dropped: Vec<String>,
}

/// With `drop_rows`, the table and its history go too.
pub fn forget(
    engine: &Engine,
    table: &TableName,
    drop_rows: bool,
    operator: Operator<'_>,
) -> Result<Forgotten> {
    // A table that stopped before it was made has a state too.
    let (_, stored) = engine.snapshot(Access::Read, None)?;
    let (session, table) = match stored.state(table) {
        Some(state) => (engine.connect(Access::Write)?, state.name.clone()),
        None => kept_table(engine, table).map(|(session, kept)| (session, kept.state.name))?,
    };
    let state = session.inspect_one(&table)?.state;
    let losses = if state.is_made() {
        losses(engine, &session, stored, &state, drop_rows)
    } else {
        Ok(Vec::new())
    };
    let losses = match operator {
        // With `--yes`, a table that is too damaged to be counted can still be forgotten.
        Operator::Agrees => losses.unwrap_or_default(),
        _ => losses?,
    };
    match operator {
        _ if losses.is_empty() => {}
        Operator::Asked(ask) => ask(&Vec::from_iter(
            losses.iter().map(|it| Risk::of(&table, it.clone())),
        ))?,
        Operator::Absent => return Err(consent::needed(&losses)),
        Operator::Agrees => {}
    }
    // The view of its family's root table, if there is one, is redefined without this table.
    views::follow(&engine.settings, &session, ViewScope::Without(&table))?;
    session.install()?;
    let dropped = change_table(&session, &table, |table, plan| {
        let drops = catalogue::drop_made(&table.state, &table.catalogue, drop_rows);
        let name = |alteration: &Alteration| match alteration {
            Alteration::DropTable(object) | Alteration::DropView(object) => {
                Some(object.name.clone())
            }
            _ => None,
        };
        let mut names = Vec::new();
        for (view, drop) in session.drop_views_on(&table.state)? {
            names.push(view.to_string());
            plan.writes.push(Write::Alter(drop));
        }
        names.extend(drops.iter().filter_map(name));
        plan.writes.extend(drops.into_iter().map(Write::Alter));
        plan.drop_shadow(ShadowEnd::Abandoned);
        if !losses.is_empty() {
            plan.audit(Action::Consent, losses.join("; "));
        }
        plan.audit(Action::Forget, format!("dropped: {}", names.join(", ")));
        plan.writes.push(Write::Forget);
        Ok(names)
    })?;
    Ok(Forgotten { table, dropped })
}

/// What would go, and the source cannot give back.
fn losses(
    engine: &Engine,
    session: &Session,
    stored: TargetSnapshot,
    state: &TableState,
    drop_rows: bool,
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let stored_rows = if drop_rows {
        session.count_values(state, ID)?
    } else {
        Default::default()
    };
    if stored_rows.versions > 0 {
        losses.push(format!(
            "its history of {} would be dropped",
            counted(stored_rows.versions, "version")
        ));
    }
    let entries = session.entries(state, TableSlot::Main)?;
    let texts = entries.iter().filter(|it| it.has_text).count() as u64;
    if stored_rows.rows == 0 && texts == 0 {
        return Ok(losses);
    }
    match how_it_comes_back(engine, stored, state) {
        Ok(Order::Versioned) => {}
        Ok(Order::Arrival | Order::Observed) => {
            let flagged = if drop_rows {
                session.count_flagged_rows(state)?
            } else {
                0
            };
            if flagged > 0 {
                let rows = counted(flagged, "row");
                losses.push(format!(
                    "{rows} flagged as deleted would be dropped, and the source has only live ones"
                ));
            }
        }
        Err(cause) => {
            let parts = [(stored_rows.rows, "row"), (texts, "quarantined row")];
            let parts = parts.into_iter().filter(|(count, _)| *count > 0);
            let what =
                Vec::from_iter(parts.map(|(count, noun)| counted(count, noun))).join(" and ");
            losses.push(format!(
                "{what} would be dropped, and the source cannot give all back: {}",
                cause.message
            ));
        }
    }
    Ok(losses)
}

/// Fails with why a new load would not give the whole table.
fn how_it_comes_back(engine: &Engine, stored: TargetSnapshot, state: &TableState) -> Result<Order> {
    let name = &state.name;
    if !engine.settings.tables.selects(name) {
        // A discovery lists the files of selected tables only.
        let settings = Settings {
            tables: Selection::new(&[name.key().to_owned()]),
            ..(*engine.settings).clone()
        };
        return how_it_comes_back(&Engine::new(settings), stored, state);
    }
    let discovery = Discovery::take(engine, stored, &[], None)?;
    if let Some(error) = other_source(state, &discovery.identity) {
        return Err(error);
    }
    consent::namesake::check(&discovery)?;
    if !discovery.source_tables.contains(name) || discovery.has_left(name) {
        return Err(Health::left_export());
    }
    for cursor in [state.cursor(), None] {
        if let Some(gap) = discovery.source.start(name, None, cursor)?.gap {
            return Err(gap);
        }
    }
    if let (Some(folders), Some(cursor)) = (discovery.source.folders(), state.cursor())
        && folders.has_lost_files(name, cursor)?
    {
        let message = "files that the table once read are gone";
        return Err(Kind::Purged.error(message, ""));
    }
    Ok(discovery.source.capabilities(name)?.order)
}
