/* Myotome's three programs. Each runs the bundled Python inside itself, so Windows shows Myotome's name and icon.
 *
 *   WINDOW   Myotome.exe              the window, without a console
 *   COMMAND  bin\myotome.exe          the command; alone in its folder, which is the one put on PATH
 *   JOB      runtime\myotome-job.exe  plain Python without a console: sys.executable of the other two
 */
#define _WIN32_WINNT 0x0A00
#include <windows.h>

#include <shlwapi.h>
#include <stdio.h>
#include <stdlib.h>

#define LONG_PATH 32768

#ifdef WINDOW
#define RUNTIME L"\\runtime"
#define ENTRY L"myotome_app.launch"
/* Without a console the streams are None, and some libraries write to them regardless. */
#define STREAMS L"sys.stdout = sys.stderr = sys.stderr or open(os.devnull, 'w', encoding='utf-8'); "
#elif defined COMMAND
#define RUNTIME L"\\..\\runtime"
#define ENTRY L"myotome_app.cli"
#define STREAMS L""
#else
#define RUNTIME L""
#endif

static wchar_t path[LONG_PATH], runtime[LONG_PATH];

static int damaged(void) {
    const wchar_t *message = L"Some of Myotome's files are missing or blocked. Run its installer again.\n";
#ifdef WINDOW
    MessageBoxW(NULL, message, L"Myotome", MB_ICONERROR);
#else
    fputws(message, stderr);
#endif
    return 1;
}

static void set_environment(void) {
    /* Anaconda and others set these for their own Python and Qt. */
    const wchar_t *foreign[] = {L"PYTHONHOME=", L"PYTHONPATH=", L"QT_PLUGIN_PATH=",
                                L"QT_QPA_PLATFORM_PLUGIN_PATH=", L"QT_API=", L"PYQTGRAPH_QT_LIB="};
    for (size_t i = 0; i < ARRAYSIZE(foreign); i++) _wputenv(foreign[i]);
}

int wmain(int count, wchar_t **given) {
    set_environment();
    GetModuleFileNameW(NULL, path, LONG_PATH - 64);
    PathRemoveFileSpecW(path);
    GetFullPathNameW(wcscat(path, RUNTIME), LONG_PATH - 64, runtime, NULL);
    AddDllDirectory(runtime);
    SetDllDirectoryW(runtime);

    HMODULE python = LoadLibraryExW(wcscat(wcscpy(path, runtime), L"\\" LIBRARY), NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    int (*py_main)(int, wchar_t **) = python ? (void *)GetProcAddress(python, "Py_Main") : NULL;
    if (!py_main) return damaged();

#ifdef JOB
    return py_main(count, given);
#else
    wchar_t **arguments = calloc(count + 3, sizeof *arguments);
    arguments[0] = given[0];
    arguments[1] = L"-c";
    arguments[2] = L"import os, sys; sys.executable = os.path.join(sys.prefix, 'myotome-job.exe'); " STREAMS
                   L"from " ENTRY L" import main; main()";
    for (int i = 1; i < count; i++) arguments[i + 2] = given[i];
    return py_main(count + 2, arguments);
#endif
}
