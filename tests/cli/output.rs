//! Where results go.

use crate::{Folder, Outcome, feed, one_copy};

#[test]
fn json_is_what_the_file_holds() {
    let folder = Folder::with(&one_copy());
    let printed = folder.run("solve f.json --json").exits(0).stdout;
    let listing = folder.run("solve f.json -o s.json").exits(0).stdout;
    assert_eq!(folder.read("s.json"), printed);
    assert_eq!(folder.run("solve f.json").exits(0).stdout, listing);
    assert_eq!(folder.run("solve f.json -o -").exits(0).stdout, printed);
    assert_eq!(folder.files(), ["f.json", "s.json"]);
}

#[test]
fn file_is_replaced_and_never_written_in_place() {
    let folder = Folder::with(&one_copy());
    folder.write("s.json", "old");
    std::fs::hard_link(folder.path().join("s.json"), folder.path().join("same-file")).unwrap();
    let printed = folder.run("solve f.json --json -o s.json").exits(0).stdout;
    assert_eq!([folder.read("s.json"), folder.read("same-file")], [printed, "old".into()]);
    assert_eq!(folder.files(), ["f.json", "s.json", "same-file"]);
}

#[test]
fn refusal_leaves_every_file_as_it_was() {
    let folder = Folder::with(&one_copy());
    let instance = folder.read("f.json");
    folder.write("s.json", "old");
    folder.run("solve f.json --reserve nothing -o s.json").refused_with("unknown register");
    folder.run("solve f.json -o ./f.json").refused_with("is the instance itself");
    folder.run("solve f.json -o .").refused_with("is a folder");
    folder.run("solve f.json -o absent/s.json").refused_with("cannot write `absent/s.json`");
    assert_eq!([folder.read("f.json"), folder.read("s.json")], [instance, "old".into()]);
    assert_eq!(folder.files(), ["f.json", "s.json"]);
}

#[cfg(unix)]
#[test]
fn link_is_written_through() {
    let folder = Folder::with(&one_copy());
    folder.write("s.json", "old");
    std::os::unix::fs::symlink("s.json", folder.path().join("link")).unwrap();
    let printed = folder.run("solve f.json --json -o link").exits(0).stdout;
    assert_eq!(folder.read("s.json"), printed);
    assert!(folder.path().join("link").is_symlink());
}

#[test]
fn closed_pipe_is_no_error() {
    let folder = Folder::with(&one_copy());
    // The instance arrives only after the reader has left.
    let mut child = folder.start("solve - -o s.json");
    drop(child.stdout.take());
    feed(&mut child, one_copy());
    assert_eq!(Outcome::of(child).exits(0).stderr, "");
    folder.run("check f.json s.json").exits(0);
}
