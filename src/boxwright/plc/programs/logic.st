{# The PLC's program. The macros are all that differs between SCL and Logix's Structured Text. #}
{% set commands, signals, last = blocks.COMMANDS, blocks.SIGNALS, blocks.LAST_WORD %}
{% set text_words = blocks.TEXT_BYTES // blocks.WORD_BYTES %}
{% macro bit(block, place) %}
{{ block }}[{{ blocks.BITS_WORD }}].{{ "%X" if is_scl }}{{ place }}
{%- endmacro %}
{% macro copy(source, target, count=blocks.WORDS, start=0) %}
{% if is_scl %}
UMOVE_BLK(IN := {{ source }}[{{ start }}], COUNT := {{ count }}, OUT => {{ target }}[0]);
{%- else %}
CPS({{ source }}[{{ start }}], {{ target }}[0], {{ count }});
{%- endif %}
{% endmacro %}
{% macro run_timer(timer, condition) %}
{% if is_scl %}
{{ timer }}(IN := {{ condition }}, PT := T#2000MS);
{%- else %}
{{ timer }}.PRE := 2000;
{{ timer }}.TimerEnable := {{ condition }};
TONR({{ timer }});
{%- endif %}
{% endmacro %}
{% set done = "Q" if is_scl else "DN" %}
{% set serial_length = "LEN(Serial)" if is_scl else "Serial.LEN" %}
// The PLC's side of a Boxwright station. THIS HAS NOT RUN ON A PLC: test it before you rely on it.
// Run it in every scan, in the task that uses its outputs: some are true for one scan only.
// Start each part as bad, and mark it good only on NewResult and ResultIsGood.

// After a start, nothing that lies in memory counts, and no earlier part can pass.
IF {{ "NOT HasStarted" if is_scl else "S:FS OR NOT HasStarted" }} THEN
    HasStarted := TRUE;
    HasBlock := FALSE;
    Online := FALSE;
    Trigger := FALSE;
    ResultAck := FALSE;
    PartId := 0;
    LastPartAtCamera := TRUE;
    LastDoubtful := PartNumber;
    PartNumber := PartNumber + 1;
END_IF;

// The signals. A block counts if it is whole, and newer than the last. A station that has died
// leaves its block behind, so the station is online only while Heartbeat changes.
{{ copy('"BoxwrightSignals".Data' if is_scl else logix.signals_tag, "Inbox") }}
IsNewer := HasBlock AND ((Inbox[0] > Taken[0]) OR ((Inbox[0] < 0) AND (Taken[0] > 0)));
HasBeaten := FALSE;
IF (Inbox[0] = Inbox[{{ last }}]) AND (IsNewer OR NOT Online) THEN
    HasBlock := TRUE;
    HasBeaten := IsNewer AND (Heartbeat XOR {{ bit("Inbox", signals.bits.index("heartbeat")) }});
    {{ copy("Inbox", "Taken") }}
{% for name in signals.bits %}
    {{ name | named }} := {{ bit("Taken", loop.index0) }};
{% endfor %}
    ResultPartNumber := Taken[{{ signals.numbers.result_part_number }}];
    CurrentJob := Taken[{{ signals.numbers.current_job }}];
END_IF;
{{ run_timer("Silence", "NOT HasBeaten") }}
Online := (Online OR HasBeaten) AND NOT Silence.{{ done }};
ResultIsGood := ResultIsGood AND Online;

// The job. After a failure, it tries again on ResetRequest.
ResetFaults := ResetRequest;
JobFault := (JobFault OR (ChangeJob AND JobFailed)) AND NOT ResetRequest;
IF JobDone OR JobFailed OR NOT Online THEN
    ChangeJob := FALSE;
ELSIF (CurrentJob <> WantedJob) AND NOT (ChangeJob OR JobFault OR Trigger) THEN
    JobNumber := WantedJob;
    ChangeJob := TRUE;
END_IF;

// The trigger. Its ack must come while the part is in view.
IsInView := PartAtCamera;  // An input can change in the middle of a scan, so it is read once.
{{ run_timer("NoAck", "Trigger") }}
IsLate := NoAck.{{ done }} OR NOT (IsInView AND Online);
FireCameras := Trigger AND TriggerAck AND NOT IsLate;
SerialTooLong := {{ serial_length }} > {{ blocks.TEXT_BYTES }};
IsIdle := Online AND (CurrentJob = WantedJob)
    AND NOT (Trigger OR TriggerAck OR ChangeJob OR SerialTooLong);
MayFeed := IsIdle AND Ready;
WantsChallenge := IsIdle AND ChallengeDue;
IF Trigger AND (TriggerAck OR IsLate) THEN
    IF IsLate THEN
        LastDoubtful := PartNumber;  // The camera may yet take it, with another part in view.
    END_IF;
    Trigger := FALSE;
    PartNumber := PartNumber + 1;
END_IF;
IF PartNumber > 2000000000 THEN
    PartNumber := 1;
    LastDoubtful := 0;
END_IF;
IF NOT IsInView THEN
    PartId := 0;  // No result has this number, so a part that is not triggered stays bad.
ELSIF NOT LastPartAtCamera THEN
    IF MayFeed OR WantsChallenge THEN
        Trigger := TRUE;
        Challenge := IsChallengePart;
        PartId := PartNumber;
        Outbox[{{ commands.numbers.part_number }}] := PartNumber;
        FOR Place := 0 TO {{ blocks.TEXT_BYTES - 1 }} DO
            IF Place < {{ serial_length }} THEN
                Letters[Place] := {{ "CHAR_TO_BYTE(Serial[Place + 1])" if is_scl else "Serial.DATA[Place]" }};
            ELSE
                Letters[Place] := 0;
            END_IF;
        END_FOR;
{% if is_scl %}
        FOR Place := 0 TO {{ text_words - 1 }} DO
{% for byte in range(4) %}
            Outbox[{{ blocks.TEXT_WORD }} + Place].%B{{ 3 - byte }} := Letters[4 * Place + {{ byte }}];
{% endfor %}
        END_FOR;
{% else %}
        COP(Letters[0], Outbox[{{ blocks.TEXT_WORD }}], {{ text_words }});
{% endif %}
    END_IF;
END_IF;
LastPartAtCamera := IsInView;

// The result. Its ack stays until the station has withdrawn it, however long the line is cut.
NewResult := FALSE;
IF NOT ResultValid THEN
    ResultAck := FALSE;
ELSIF Online AND NOT ResultAck THEN
    ResultAck := TRUE;
    NewResult := (ResultPartNumber <> ResultId) AND (ResultPartNumber > 0)
        AND (ResultPartNumber < PartNumber);
END_IF;
IF NewResult THEN
    ResultId := ResultPartNumber;
    ResultIsGood := Pass AND (ResultPartNumber > LastDoubtful);
    ResultVerdict := Taken[{{ signals.numbers.verdict }}];
    ResultCause := Taken[{{ signals.numbers.cause }}];
    ResultFailedBits := Taken[{{ signals.numbers.failed_bits }}];
    {{ copy("Taken", "ResultValues", value_count, signals.values_word) }}
    TextLength := Taken[{{ signals.length_word }}];
    CodeTooLong := (TextLength > {{ blocks.TEXT_BYTES }}) OR (TextLength < 0);
    IF CodeTooLong THEN
        TextLength := 0;
    END_IF;
{% if is_scl %}
    FOR Place := 0 TO {{ text_words - 1 }} DO
{% for byte in range(4) %}
        Letters[4 * Place + {{ byte }}] := Taken[{{ blocks.TEXT_WORD }} + Place].%B{{ 3 - byte }};
{% endfor %}
    END_FOR;
    ResultCode := '';
    FOR Place := 0 TO TextLength - 1 DO
        ResultCode := CONCAT(IN1 := ResultCode, IN2 := CHAR_TO_STRING(BYTE_TO_CHAR(Letters[Place])));
    END_FOR;
{% else %}
    COP(Taken[{{ blocks.TEXT_WORD }}], ResultCode.DATA[0], {{ blocks.TEXT_BYTES }});
    ResultCode.LEN := TextLength;
{% endif %}
END_IF;

// The commands. Their sequence counts up at every change, and they are copied in one go.
{% for name in commands.bits %}
{{ bit("Outbox", loop.index0) }} := {{ name | named }};
{% endfor %}
Outbox[{{ commands.numbers.job_number }}] := JobNumber;
// The part's number and serial change only when Trigger rises.
HasChanged := (Outbox[{{ blocks.BITS_WORD }}] <> Sent[{{ blocks.BITS_WORD }}]) OR (Outbox[{{ commands.numbers.job_number }}] <> Sent[{{ commands.numbers.job_number }}]);
IF HasChanged AND (OwnSequence = 2147483647) THEN
    OwnSequence := -2147483647;
ELSIF HasChanged THEN
    OwnSequence := OwnSequence + 1;
END_IF;
Outbox[0] := OwnSequence;
Outbox[{{ last }}] := OwnSequence;
{{ copy("Outbox", "Sent") }}
{{ copy("Outbox", '"BoxwrightCommands".Data' if is_scl else logix.commands_tag) }}
