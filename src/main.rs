mod cli {
    pub mod progress;
    pub mod train;
}
use clap::Parser;
#[derive(Parser)]
enum C {
    Train(cli::train::Args),
}
fn main() {
    let C::Train(a) = C::parse();
    if let Err(e) = cli::train::run(a) {
        eprintln!("{e}");
    }
}
