#!/usr/bin/env bash
# Usage: agent.sh QUESTION [SESSION]
# Asks an OpenAI-compatible server. The four lines marked ACE make it learn.
set -euo pipefail
question=${1:?Give a question.}
session=${2:-}

# post URL TOKEN: sends the JSON on stdin. The token stays off curl's command line.
post() {
    curl --silent --show-error --fail "$1" --data-binary @- \
        --header 'Content-Type: application/json' --header @<(echo "Authorization: Bearer $2")
}
ace() { post "${ACE_SERVER:-http://127.0.0.1:8000}/ace/api/$1" "${ACE_AGENT_TOKEN:-}" || echo '{}'; } # ACE

system="You are a helpful support agent."
lessons=$(jq -n --arg task "$question" --arg s "$session" '{$task, session_id: (if $s == "" then null else $s end)}' | ace select) # ACE
system+=$'\n\n'$(jq -r '.text // ""' <<<"$lessons") # ACE

answer=$(
    jq -n --arg model "${MODEL:?Set MODEL to the name of a model.}" --arg system "$system" --arg question "$question" \
        '{$model, messages: [{role: "system", content: $system}, {role: "user", content: $question}]}' |
        post "${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions" "${OPENAI_API_KEY:-}" |
        jq -r '.choices[0].message.content'
)
printf '%s\n' "$answer"
jq --arg answer "$answer" '{id, $answer}' <<<"$lessons" | ace record >/dev/null # ACE
