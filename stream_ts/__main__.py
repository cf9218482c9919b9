from stream_ts.cli import main

main(prog_name="stream-ts")
