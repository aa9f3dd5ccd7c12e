/* The one function of Windows 10's bcryptprimitives.dll that wheels written in Rust call.
   Wine 8 lacks the library. It is for the tests alone, and is in no wheel. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) {
    return RtlGenRandom(bytes, (ULONG)count);
}
