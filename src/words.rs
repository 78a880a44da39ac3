//! Times and counts for people, the same on the terminal and on the status page.

use indicatif::HumanCount;

use crate::schema::Time;

/// A span in its two largest units, such as `3h 20m`.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// A time to the second, or a dash.
pub fn moment(time: Option<Time>) -> String {
    time.map_or("-".into(), |time| time.to_string()[..19].replace('T', " "))
}

pub fn age(time: Time) -> String {
    format!("{} ago", span(time.age().as_secs()))
}

/// Such as `1 row` or `1,200 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", HumanCount(count))
}
