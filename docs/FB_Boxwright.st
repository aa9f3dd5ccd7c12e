(* The PLC's side of a Boxwright station, for the Modbus map or OPC UA, in IEC 61131-3 Structured Text.
   THIS HAS NOT RUN ON A PLC: test it before you rely on it. Call it in every scan.
   Read PartNumber and JobNumber back from the station, as PartNumberEcho and JobNumberEcho.
   A number has then arrived before its bit, in whatever order the client sends its requests. *)
FUNCTION_BLOCK FB_Boxwright
VAR_INPUT
    PartAtCamera : BOOL;
    WantedJob : UINT;
    Reset : BOOL;
    ShowChallenge : BOOL;  (* Triggers without Ready. The station takes only a challenge part then. *)
    (* From the station *)
    Ready, TriggerAck, ResultValid, Pass, JobDone, JobFailed, Heartbeat : BOOL;
    ResultPartNumber, PartNumberEcho : UDINT;
    CurrentJob, JobNumberEcho : UINT;
END_VAR
VAR_OUTPUT
    (* To the station *)
    Trigger, ResultAck, ChangeJob, ResetFaults : BOOL;
    JobNumber : UINT;
    (* To the machine *)
    Online, MayFeed, FireCameras, JobFault, NewResult, ResultIsGood : BOOL;
    PartId, ResultId : UDINT;
END_VAR
VAR_OUTPUT RETAIN
    PartNumber : UDINT := 1;
END_VAR
VAR RETAIN
    LastDoubtful : UDINT;
END_VAR
VAR
    LastHeartbeat, LastPartAtCamera, IsLate, IsIdle : BOOL;
    Silence, NoAck : TON;
END_VAR

Silence(IN := Heartbeat = LastHeartbeat, PT := T#2000MS);
Online := (Online OR Heartbeat <> LastHeartbeat) AND NOT Silence.Q;
LastHeartbeat := Heartbeat;

(* The job. After a failure, it tries again on Reset. *)
JobNumber := WantedJob;
ResetFaults := Reset;
JobFault := (JobFault OR (ChangeJob AND JobFailed)) AND NOT Reset;
IF JobDone OR JobFailed OR NOT Online THEN
    ChangeJob := FALSE;
ELSIF CurrentJob <> WantedJob AND JobNumberEcho = WantedJob AND NOT (JobFault OR Trigger) THEN
    ChangeJob := TRUE;
END_IF;

(* The trigger. Its ack must come while the part is in view. FireCameras is true for one scan. *)
NoAck(IN := Trigger, PT := T#2000MS);
IsLate := NoAck.Q OR NOT (PartAtCamera AND Online);
FireCameras := Trigger AND TriggerAck AND NOT IsLate;
IF Trigger AND (TriggerAck OR IsLate) THEN
    IF IsLate THEN
        LastDoubtful := PartNumber;  (* The camera may yet take it, with another part in view. *)
    END_IF;
    Trigger := FALSE;
    PartNumber := PartNumber + 1;
END_IF;
IsIdle := Online AND CurrentJob = WantedJob AND PartNumberEcho = PartNumber
    AND NOT (Trigger OR TriggerAck OR ChangeJob);
MayFeed := IsIdle AND Ready;
IF PartAtCamera AND NOT LastPartAtCamera THEN
    IF MayFeed OR (IsIdle AND ShowChallenge) THEN
        Trigger := TRUE;
        PartId := PartNumber;
    ELSE
        PartId := 0;  (* No result has this number, so the part stays bad. *)
    END_IF;
ELSIF NOT PartAtCamera THEN
    PartId := 0;
END_IF;
LastPartAtCamera := PartAtCamera;

(* The result. NewResult is true for one scan, and not again if the result is offered again. *)
NewResult := Online AND ResultValid AND NOT ResultAck
    AND ResultPartNumber <> ResultId AND ResultPartNumber < PartNumber;
IF NewResult THEN
    ResultId := ResultPartNumber;
    ResultIsGood := Pass AND ResultPartNumber > LastDoubtful;
END_IF;
ResultIsGood := ResultIsGood AND Online;
ResultAck := Online AND ResultValid;
END_FUNCTION_BLOCK
