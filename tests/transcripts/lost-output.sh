# A write that fails, fails the command. Input that is slow to come is waited for, and input that is not text is no end.
#> apply -> 1 says Standard output could not be written
#> list: terraform_data.a
#> output -> 1 says No space left
#> -help -> 1 says No space left
#> version -> 1 says Bad file descriptor
#> plan -> 1
#> says TF_LOG_PATH could not be written
#> 3 console -> 0
#> console -> 1 says Standard input could not be read
printf 'resource "terraform_data" "a" {}\noutput "o" { value = 1 }\n' >main.tf
"$T" apply -auto-approve >/dev/full 2>log; echo "apply -> $? $(says 'Standard output could not be written')"; list
"$T" output -json >/dev/full 2>log; echo "output -> $? $(says 'No space left')"
"$T" -help >/dev/full 2>log; echo "-help -> $? $(says 'No space left')"
"$T" version 1<main.tf 2>log; echo "version -> $? $(says 'Bad file descriptor')"
TF_LOG=trace TF_LOG_PATH=/dev/full t plan; says 'TF_LOG_PATH could not be written'
python3 - "$T" <<'E'
import os, subprocess, sys, time
reader, writer = os.pipe()
os.set_blocking(reader, False)
run = subprocess.Popen([sys.argv[1], "console"], stdin=reader, stdout=subprocess.PIPE, text=True)
os.write(writer, b"1 + ")
time.sleep(1)
os.write(writer, b"2\n")
os.close(writer)
print(run.stdout.read().strip(), "console ->", run.wait())
E
printf '"\xff"\n' | "$T" console 2>log; echo "console -> $? $(says 'Standard input could not be read')"
