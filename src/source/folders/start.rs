//! Whether the lake can give a table whole, and whether a cursor still fits it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cursor::FolderCursor;
use super::names::folder_time;
use super::walk::Walk;
use crate::batch::Cursor;
use crate::error::{Error, Kind, Result};
use crate::schema::{TableName, Time};
use crate::table::Start;

/// Why the source must have gone back since the cursor was stored, if it must. The walk is never
/// older than the cursor, so no other run can have taken the cursor past it.
fn restored(walk: &Arc<Walk>, cursor: &FolderCursor) -> Result<Option<String>> {
    let (next, open) = (&cursor.next, &walk.open);
    if next > open {
        return Ok(Some(format!(
            "the table has reached the folder {next}, but the source ends at {open}"
        )));
    }
    // The export may have gone on since the restore. Folders that are gone while older ones survive
    // still show the restore, since a purge takes the older folders first.
    if let Some(last) = &cursor.last_files
        && next != open
        && walk
            .closed_from(last)?
            .first()
            .is_none_or(|folder| folder > next)
        && walk.any_survives(walk.closed_before(last)?)?
    {
        return Ok(Some(format!(
            "the folders from {last} to {next} are gone, while older ones are there"
        )));
    }
    Ok(None)
}

pub fn check_not_restored(
    walk: &Arc<Walk>,
    table: &TableName,
    cursor: &FolderCursor,
) -> Result<()> {
    match restored(walk, cursor)? {
        Some(why) => Err(Kind::Reinitialised.error(
            format!("{why}, so it was restored"),
            format!("Run `tidemark reload {table}`."),
        )),
        None => Ok(()),
    }
}

/// Fails unless all that follows the cursor is still there.
pub fn check_cursor(walk: &Arc<Walk>, table: &TableName, cursor: &FolderCursor) -> Result<()> {
    check_not_restored(walk, table, cursor)?;
    let next = &cursor.next;
    if walk.is_purged(next)? || is_half_purged(walk, table, cursor)? {
        let message = format!("the folder {next} was purged before the table had read it");
        return Err(Kind::Purged.error(message, export_again(table)));
    }
    Ok(())
}

/// Whether a purge has stopped within the cursor's folder: files that the table had begun are gone,
/// or the folder's model is gone together with all older folders.
fn is_half_purged(walk: &Arc<Walk>, table: &TableName, cursor: &FolderCursor) -> Result<bool> {
    let next = &cursor.next;
    if *next >= walk.open || walk.closed_from(next)?.first() != Some(next) {
        return Ok(!cursor.files.is_empty());
    }
    let listing = walk.listing(next)?;
    if !cursor.files.is_empty() && !listing.has_files(table) {
        return Ok(true);
    }
    let had_older = cursor.first.as_ref().is_some_and(|first| first < next);
    Ok(had_older
        && listing.model_file.is_none()
        && !walk.any_survives(walk.closed_before(next)?)?)
}

pub struct Asked<'a> {
    pub table: &'a TableName,
    pub from: Option<&'a str>,
    /// None for a table that has read nothing.
    pub previous: Option<FolderCursor>,
    /// The oldest folder that the target knows to have existed.
    pub oldest_known: Option<&'a str>,
}

/// Where a read of the whole table starts.
pub fn start(walk: &Arc<Walk>, asked: Asked<'_>) -> Result<Start> {
    if let Some(from) = asked.from
        && !walk.closed()?.iter().any(|name| name == from)
    {
        return Err(Error::settings(
            format!("--from {from}: the source has no closed folder of that name"),
            "Give a name such as 2026-05-20T02.59.09Z.",
        ));
    }
    let mut previous = asked.previous.clone();
    let mut lost = walk.lost([], "")?;
    if let Some(cursor) = &previous {
        lost = walk.lost([&cursor.next], &cursor.next)?;
    }
    let mut undone = BTreeSet::new();
    if let Some(cursor) = &mut previous
        && restored(walk, cursor)?.is_some()
    {
        undone = std::mem::take(&mut lost);
        // After a restore, the cursor holds only for the folders that the restore has left.
        let is_left = |folder: &String| {
            *folder < walk.open
                && walk.closed_before(folder).is_ok_and(|older| {
                    older.is_empty() || walk.closed().is_ok_and(|closed| closed.contains(folder))
                })
        };
        previous = match &cursor.first {
            Some(first) if is_left(first) => Some(FolderCursor {
                again: cursor.again.take().filter(is_left),
                last_files: None,
                expected: None,
                ..cursor.clone()
            }),
            _ => None,
        };
    }
    let known = previous.as_ref().and_then(FolderCursor::start);
    let wanted = asked.from.or(known.map(String::as_str)).unwrap_or_default();
    let next = walk.first_surviving(wanted)?;

    let exported = walk
        .newest(asked.table)?
        .and_then(|entity| entity.export.finished_at());
    let again = previous.as_ref().and_then(|cursor| cursor.again.as_deref());
    let why = if ended_before(exported, &next)
        && !previous
            .as_ref()
            .is_some_and(|cursor| began_by(cursor, &next))
    {
        Some(format!(
            "the table's first folders are gone or left out, as its initial export ended before {next} was opened"
        ))
    } else if let Some(from) = asked.from
        && walk.is_purged(from)?
    {
        Some(format!("the folder {from} has been purged"))
    } else if let Some(folder) = files_of_running_export(walk, asked.table, asked.from.or(again))? {
        Some(format!(
            "the table's export has files in the earlier folder {folder}"
        ))
    } else if asked.from.is_some() {
        None
    } else {
        let is_purged = match &previous {
            Some(cursor) => has_lost_its_start(walk, asked.table, cursor, exported)?,
            None => is_older_than(walk, &asked, &next)?,
        };
        if is_purged {
            Some(format!(
                "the table's first files have been purged, and the oldest folder left is {next}"
            ))
        } else {
            None
        }
    };
    let remedy = match asked.from {
        Some(_) => "If the export began in an earlier folder, give that to --from, or leave --from out. If that \
                    folder is gone, export the table again. To go on with what is left, deleting nothing, \
                    repeat the command with `--force`.".to_owned(),
        None if why.is_some() && walk.any_survives(walk.closed_before(&next)?)? => format!(
            "The lake still has folders before {next}. If the export began in one of them, or an earlier --from has \
             skipped one, give that to --from. Or: {}",
            export_again(asked.table)
        ),
        None => export_again(asked.table),
    };
    for folder in asked.previous.iter().flat_map(|cursor| &cursor.lost) {
        lost.extend(walk.is_lost(folder)?.then(|| folder.clone()));
    }
    // The start of an export may have gone with a lost folder just before it.
    let mut reaches_back_to = &next;
    if let Some(folder) = lost.range(..next.clone()).next_back()
        && !wanted.is_empty()
        && is_running_between(walk, asked.table, folder, &next)?
    {
        reaches_back_to = folder;
    }
    let lost: BTreeSet<_> = lost.range(reaches_back_to.clone()..).cloned().collect();
    let gap = why.map(|why| Kind::Purged.error(why, remedy));
    let gap = gap.or_else(|| Some(lost_folder(asked.table, lost.first()?)));
    let joins_previous = match &asked.previous {
        Some(cursor) => {
            let is_sound = check_cursor(walk, asked.table, cursor).is_ok();
            is_sound && next <= cursor.next && lost.iter().all(|it| *it < cursor.next)
        }
        None => false,
    };
    let (opened, has_lost_folders) = (folder_time(&next), !lost.is_empty());
    // The start is recorded even if the new export has no file, so that no later read takes the old export.
    let first = if wanted.is_empty() {
        None
    } else {
        Some(next.clone())
    };
    let is_same_start = known == Some(&next) && gap.is_none();
    let cursor = FolderCursor {
        expected: previous
            .as_ref()
            .filter(|_| is_same_start)
            .and_then(FolderCursor::read_before),
        file_count: Some(0),
        next,
        first,
        partial: gap.is_some(),
        joins: asked
            .previous
            .clone()
            .filter(|_| gap.is_some() && joins_previous)
            .map(Box::new),
        lost,
        undone,
        ..Default::default()
    };
    Ok(Start {
        cursor: Some(Cursor::of(&cursor)),
        gap,
        opened,
        joins_previous,
        has_lost_folders,
    })
}

/// The oldest folder before this one with files of an export that was still running by then.
fn files_of_running_export<'w>(
    walk: &'w Arc<Walk>,
    table: &TableName,
    from: Option<&str>,
) -> Result<Option<&'w String>> {
    let mut oldest = None;
    for folder in walk.closed_before(from.unwrap_or_default())?.iter().rev() {
        let listing = walk.listing(folder)?;
        match walk.entity(&listing, table)? {
            Some(entity) if !entity.export.is_unfinished() => break,
            Some(_) if listing.has_files(table) => oldest = Some(folder),
            None if walk.model(&listing)?.is_some() => break,
            _ => {}
        }
    }
    Ok(oldest)
}

/// Whether every folder between these two shows an export of the table that is under way.
fn is_running_between(
    walk: &Arc<Walk>,
    table: &TableName,
    first: &str,
    last: &str,
) -> Result<bool> {
    for folder in walk
        .closed_from(first)?
        .iter()
        .take_while(|it| it.as_str() < last)
    {
        let entity = walk.entity(&*walk.listing(folder)?, table)?;
        if !entity.is_some_and(|it| it.export.is_unfinished()) {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn ended_before(exported: Option<Time>, folder: &str) -> bool {
    exported.is_some() && exported < folder_time(folder)
}

/// Whether the table is whole, and had no files before this folder. A table that was empty at its
/// initial export has its first files in a much later folder.
fn began_by(cursor: &FolderCursor, folder: &str) -> bool {
    let began = cursor.first.as_ref().unwrap_or(&cursor.next);
    folder <= began.as_str() && !cursor.partial && cursor.again.is_none()
}

/// For a table that has been read before.
pub fn has_lost_its_start(
    walk: &Arc<Walk>,
    table: &TableName,
    cursor: &FolderCursor,
    exported: Option<Time>,
) -> Result<bool> {
    if let Some(again) = &cursor.again {
        return walk.is_purged(again);
    }
    // An export that ended later is a new export, so the purge of the old one does not matter.
    if cursor
        .exported
        .is_some_and(|before| before != Time::NO_DATE && exported > Some(before))
    {
        return Ok(false);
    }
    if cursor.partial || walk.is_purged(cursor.first.as_ref().unwrap_or(&cursor.next))? {
        return Ok(true);
    }
    for folder in [&cursor.first_files, &cursor.last_files]
        .into_iter()
        .flatten()
    {
        if *folder < walk.open && !walk.listing(folder)?.has_files(table) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For a table that has not been read: whether folders before this one are gone, and the table
/// was in the export by then.
fn is_older_than(walk: &Arc<Walk>, asked: &Asked<'_>, folder: &str) -> Result<bool> {
    if asked.oldest_known.is_none_or(|oldest| oldest >= folder) {
        return Ok(false);
    }
    if folder == walk.open {
        return Ok(true);
    }
    let listing = walk.listing(folder)?;
    Ok(listing.has_files(asked.table)
        || walk
            .model(&listing)?
            .is_none_or(|model| model.has(asked.table)))
}

/// Whether the folders now hold less than the table has read. It lists them all.
pub fn has_lost_files(walk: &Arc<Walk>, table: &TableName, cursor: &FolderCursor) -> Result<bool> {
    let (Some(start), Some(before)) = (cursor.start(), cursor.read_before()) else {
        return Ok(false);
    };
    let folders = walk.closed_from(start)?;
    let mut folders = &folders[..folders.partition_point(|name| *name <= before.through)];
    let (mut files, mut bytes) = (0, 0);
    while !folders.is_empty() {
        let listings = walk.list(folders)?;
        for listing in &listings {
            let listed = walk.listings.files(listing, table)?.files;
            files += listed.iter().filter(|file| file.size > 0).count() as u64;
            bytes += listing.bytes(table);
        }
        folders = &folders[listings.len()..];
    }
    Ok(before.is_more_than(files, bytes))
}

pub fn lost_folder(table: &TableName, folder: &str) -> Error {
    let message = format!(
        "the folder {folder} went from the middle of the lake before the table had read it"
    );
    let remedy = format!(
        "Restore it and run `tidemark reload {table}`, with `--force` if the first folders are purged. Or: {}",
        export_again(table)
    );
    Kind::Purged.error(message, remedy)
}

pub fn lost_from_the_middle(table: &TableName) -> Error {
    Kind::Purged.error(
        "a folder or a file that the table once read is gone from the middle of the lake",
        export_again(table),
    )
}

pub fn export_again(table: &TableName) -> String {
    format!(
        "Remove the table from the Synapse Link profile, add it again, and run `tidemark reload {table} --from FOLDER` \
         with the re-export's first folder. To go on with what is left, deleting nothing, run \
         `tidemark reload {table} --force`."
    )
}

pub fn lost_file(table: &TableName, folder: &str, file: &str) -> Error {
    let message = format!("the model of {folder} names the file {file}, which is not there");
    Kind::Purged.error(message, export_again(table))
}
