//! Binds a run's tasks into their groups, and keeps `_rep.groups` in line with the settings.

use std::sync::Arc;

use crate::destination::Session;
use crate::error::Result;
use crate::schema::TableName;
use crate::settings::GivenBy;
use crate::sync::discovery::Discovery;
use crate::sync::schedule::{Coalescing, GroupMembers, TableTask, TaskStatus};
use crate::table::is_aligned;

/// The groups that have tables in this discovery.
pub fn of(discovery: &Discovery) -> Vec<Arc<GroupMembers>> {
    let mut groups = Vec::new();
    for group in &discovery.settings.groups {
        let (name, tables) = (group.name.clone(), discovery.tables_of(group));
        if !tables.is_empty() {
            groups.push(Arc::new(GroupMembers { name, tables }));
        }
    }
    groups
}

/// If one table of the group is due, all are. So are the tables of a group that can get to one folder, and is not there yet.
pub fn bind(group: &Arc<GroupMembers>, tasks: &mut [TableTask]) {
    let is_member = |task: &&mut TableTask| group.tables.contains(&task.state.name);
    let mut members: Vec<_> = tasks.iter_mut().filter(is_member).collect();
    let has = |status| members.iter().any(|task| task.status == status);
    let has_stopped = has(TaskStatus::Done);
    let has_left = members.iter().any(|task| task.state.problems.left_export);
    let is_due = has(TaskStatus::Due)
        || !(has_stopped || has_left || is_aligned(members.iter().map(|task| &task.state)));
    let is_plain = |task: &&mut TableTask| {
        task.status == TaskStatus::Quiet || task.coalescing == Coalescing::Any
    };
    let coalescing = if !has_stopped && members.iter().all(is_plain) {
        Coalescing::Any
    } else {
        Coalescing::Alone
    };
    for task in &mut members {
        task.group = Some(group.clone());
        task.coalescing = coalescing;
        if is_due && task.status == TaskStatus::Quiet {
            task.status = TaskStatus::Due;
        }
    }
}

/// Asks nothing of the database while nothing has changed. A stored group is removed only by a settings
/// file or `serve`, and only if it has a table of this profile.
pub fn save(discovery: &Discovery, groups: &[Arc<GroupMembers>], session: &Session) -> Result<()> {
    let (settings, stored) = (&discovery.settings, &discovery.stored.groups.tables);
    let mut changes: Vec<(&str, &[TableName])> = Vec::new();
    for (name, tables) in stored
        .iter()
        .filter(|_| settings.written.given_by != GivenBy::Command)
    {
        let is_ours = tables
            .iter()
            .any(|name| discovery.tables.iter().any(|table| table.name == *name));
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
