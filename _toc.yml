format: jb-book
root: book/introduction
parts:
  - caption: Results
    chapters:
      - glob: notebooks/try_*
      - file: book/scorecard
      - file: book/comparison
      - file: book/runs
  - caption: What writers give away
    numbered: 1
    chapters:
      - glob: notebooks/0[1-3]_*
  - caption: What characters believe
    numbered: 1
    chapters:
      - glob: notebooks/0[45]_*
  - caption: Who tells the truth
    numbered: 1
    chapters:
      - glob: notebooks/0[67]_*
  - caption: The world behind the text
    numbered: 1
    chapters:
      - glob: notebooks/0[89]_*
  - caption: Minds that talk
    numbered: 1
    chapters:
      - glob: notebooks/1[01]_*
  - caption: The argument, put to the test
    numbered: 1
    chapters:
      - glob: notebooks/1[2-9]_*
  - caption: Conclusion
    chapters:
      - file: book/outlook
      - file: book/references
  - caption: Manual
    chapters:
      - file: book/manual/report
      - file: book/manual/running
      - file: book/manual/walkthrough
      - file: book/manual/own
      - file: book/manual/sweeps
      - file: book/manual/library
      - file: book/manual/recipes
      - file: book/manual/speed
      - file: book/manual/baukit
      - file: book/manual/worlds
      - file: book/manual/conversations
      - file: book/manual/files
      - file: book/manual/sources
      - file: book/manual/troubleshooting
      - file: book/manual/api
      - file: book/manual/contributing
