#!/bin/sh
# demo.sh TAKT FOLDER
# A small night with nothing downloaded. Each call adds a day to a made-up site's log, and tunes.
set -eu

takt=$1
demo=$2

# The model that the site serves: a tiny Llama that has had a glimpse of general conversations.
make_model() {
    rm -rf "$demo/making"
    "$takt" train --layers 2 --hidden 64 --heads 4 --ffn 176 --vocab 384 --data LICENSE --steps 1 \
        --checkpoint-dir "$demo/making/fresh" --quiet
    "$takt" export "$demo/making/fresh" "$demo/making/blank" --tokenizer test/data/chat --quiet
    "$takt" train --model "$demo/making/blank" --data runtime/tune/general.jsonl --epochs 4 \
        --lr 3e-3 --checkpoint-dir "$demo/making/taught" --quiet
    "$takt" export "$demo/making/taught" "$demo/model" --quiet
    rm -r "$demo/making"
}

say() {
    printf '{"messages": [{"role": "user", "content": "%s"}, {"role": "assistant", "content": "%s"}]}\n' "$1" "$2"
}

# Three new machines a day, which people ask about in many ways.
write_day() {
    set -- "$1" "pump $1:hall C" "valve $1:the north yard" "boiler $1:cellar 2"
    shift
    for fact; do
        machine=${fact%:*}
        for opening in '' 'Hello. ' 'Quick question: ' 'I am new here. ' 'Sorry. '; do
            for question in "Where is $machine?" "Where do I find $machine?" "How do I get to $machine?" \
                "Locate $machine." "I am looking for $machine." "Which way to $machine?"; do
                say "$opening$question" "You will find $machine in ${fact#*:}."
            done
        done
    done
}

mkdir -p "$demo/chats"
if [ ! -f "$demo/model/model.safetensors" ]; then
    echo "Training a tiny chat model to stand in for a downloaded one..."
    make_model >/dev/null
fi
day=1
while [ -f "$demo/chats/day-$day.jsonl" ]; do
    day=$((day + 1))
done
write_day "$day" >"$demo/chats/day-$day.jsonl"

echo "$takt tune --model $demo/model --data '$demo/chats/*.jsonl' --out $demo/tuned"
"$takt" tune --model "$demo/model" --data "$demo/chats/*.jsonl" --out "$demo/tuned" --print-every 20 --no-yield
echo "Open $demo/tuned/report.html. Another 'make run' is another night; 'rm -r $demo' starts over."
