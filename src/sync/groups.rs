//! Binds a run's jobs into their groups, and keeps `_rep.groups` in line with the settings.

use std::sync::Arc;

use super::job::{Company, Job, Members, Standing};
use super::look::Look;
use crate::destination::{Session, is_whole};
use crate::error::Result;
use crate::schema::TableName;
use crate::settings::GivenBy;

/// The groups that have tables in this look.
pub fn of(look: &Look<'_>) -> Vec<Arc<Members>> {
    let mut groups = Vec::new();
    for group in &look.engine.settings.groups {
        let (name, tables) = (group.name.clone(), look.tables_of(group));
        if !tables.is_empty() {
            groups.push(Arc::new(Members { name, tables }));
        }
    }
    groups
}

/// If one table of the group is due, all are. So are those of a group that a turn can make whole.
pub fn bind(group: &Arc<Members>, jobs: &mut [Job<'_>]) {
    let is_member = |job: &&mut Job<'_>| group.tables.contains(&job.state.name);
    let mut members: Vec<_> = jobs.iter_mut().filter(is_member).collect();
    let has = |standing| members.iter().any(|job| job.standing == standing);
    let has_stopped = has(Standing::Done);
    let is_due =
        has(Standing::Due) || !(has_stopped || is_whole(members.iter().map(|job| &job.state)));
    let is_plain =
        |job: &&mut Job<'_>| job.standing == Standing::Quiet || job.company == Company::Any;
    let company = if !has_stopped && members.iter().all(is_plain) {
        Company::Any
    } else {
        Company::Alone
    };
    for job in &mut members {
        job.group = Some(group.clone());
        job.company = company;
        if is_due && job.standing == Standing::Quiet {
            job.standing = Standing::Due;
        }
    }
}

/// It asks nothing of the database while nothing has changed. Flags and variables alone end no group,
/// and no settings end one that has no table of their profile.
pub fn save(look: &Look<'_>, groups: &[Arc<Members>], session: &Session) -> Result<()> {
    let (settings, stored) = (&look.engine.settings, &look.stored.groups.tables);
    let mut changes: Vec<(&str, &[TableName])> = Vec::new();
    for (name, tables) in stored
        .iter()
        .filter(|_| settings.written.given_by != GivenBy::Command)
    {
        let is_ours = tables
            .iter()
            .any(|name| look.tables.iter().any(|table| table.name == *name));
        if is_ours && !groups.iter().any(|group| group.name == *name) {
            changes.push((name, &[]));
        }
    }
    for group in groups
        .iter()
        .filter(|group| stored.get(&group.name) != Some(&group.tables))
    {
        changes.push((&group.name, &group.tables));
    }
    if changes.is_empty() {
        return Ok(());
    }
    session.set_groups(&changes)
}
