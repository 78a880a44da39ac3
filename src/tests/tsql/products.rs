//! What is sent to Babelfish in place of the plain statement does not reach SQL Server.

use std::sync::{Arc, Mutex};

use super::{Recorder, alterations, table};
use crate::destination::{
    Command, Connection, Dialect, EachRow, Product, Session, Statement, UserStatement, inserts,
};
use crate::error::{Kind, Result};
use crate::schema::{Column, Time, Type, Value};
use crate::table::{Write, WritePlan};

/// A server that refuses every write, as a full database does.
struct Full {
    recorder: Recorder,
    product: Product,
}

impl Connection for Full {
    fn dialect(&self) -> Dialect {
        Dialect::SqlServer
    }

    fn product(&self) -> Result<Product> {
        Ok(self.product)
    }

    fn read(&self, _: &[Statement], _: EachRow<'_>) -> Result<()> {
        Ok(())
    }

    fn run_user_statement(&self, user: &UserStatement<'_>, fences: &[Statement]) -> Result<()> {
        self.recorder.run_user_statement(user, fences)
    }

    fn write(&self, commands: &[Command<'_>]) -> Result<()> {
        self.recorder.write(commands)?;
        Err(Kind::Database.error("the database is full", ""))
    }
}

#[test]
fn view_that_cannot_be_altered_is_dropped_on_babelfish_only() {
    for product in [Product::Standard, Product::Babelfish] {
        let (sent, state) = (Arc::<Mutex<Vec<String>>>::default(), table());
        let recorder = Recorder(Arc::clone(&sent));
        let session = Session::new(Box::new(Full { recorder, product }), "dbo");
        let mut plan = WritePlan::new(&state, Time::NO_DATE);
        plan.writes = alterations(&state).into_iter().map(Write::Alter).collect();
        assert!(session.commit(&[plan]).is_err());
        let sent = sent.lock().unwrap().join("\n");
        assert!(sent.contains("ALTER VIEW"));
        assert_eq!(sent.contains("DROP VIEW"), product == Product::Babelfish);
    }
}

#[test]
fn sql_server_gets_wide_rows_with_any_text_in_one_plain_statement() {
    let columns = Vec::from_iter((0..91).map(|n| Column::new(format!("c{n}"), Type::LONG_TEXT)));
    let long = "\"\\\n".repeat(2000);
    let rows = vec![vec![Value::Text(&long); 91]; 2];
    let [insert] = &inserts(Product::Standard, "t", &columns, rows.clone())[..] else {
        panic!("not one statement");
    };
    assert_eq!(insert.text.matches("OPENJSON").count(), 1);
    assert_eq!(inserts(Product::Babelfish, "t", &columns, rows).len(), 2);
}
