# A terminal that is closed or paused in mid-apply costs no result, and the run ends in order.
#> closed: exit 1
#> list: terraform_data.first terraform_data.second
#> paused: the apply went on
#> paused: exit 0
cat >main.tf <<'E'
resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  input = terraform_data.first.id
  provisioner "local-exec" { command = "touch begun; until [ -e go ]; do sleep 0.1; done" }
}
resource "terraform_data" "last" {
  input = terraform_data.second.id
  provisioner "local-exec" { command = "touch ended" }
}
E
cat >terminal.py <<'E'
import contextlib, os, pathlib, pty, select, sys, termios, time
how = sys.argv[1]
child, terminal = pty.fork()
if not child:
    os.execve(os.environ["T"], ["terrane", "apply", "-auto-approve"], os.environ | {"TERM": "xterm"})
def appears(name):
    for _ in range(600):
        if os.path.exists(name):
            return True
        if select.select([terminal], [], [], 0.1)[0]:
            os.read(terminal, 1 << 16)
appears("begun")
if how == "closed":
    os.close(terminal)
else:
    os.write(terminal, termios.tcgetattr(terminal)[6][termios.VSTOP])
    time.sleep(0.5)
    pathlib.Path("go").touch()
    print("paused: the apply", "went on" if appears("ended") else "stood still")
    os.write(terminal, termios.tcgetattr(terminal)[6][termios.VSTART])
    with contextlib.suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass
print(f"{how}: exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
E
init; python3 terminal.py closed; list
rm begun; python3 terminal.py paused
