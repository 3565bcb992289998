//! Moving between the first release and the checkout on kind, under running workloads: `make test-upgrade`.

mod installation;
mod rollback;
mod upgrade;
