"""The syntax-aware merge: three versions of a file, merged by syntax where their lines conflict."""
