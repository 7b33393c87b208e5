; The wizard and the uninstaller. The capitalised settings come from __init__.py.
; Silent: setup.exe /S [/DESKTOP] [/D=C:\folder]. Exit code 2: nothing usable was installed.

Target amd64-unicode
!if ${COMPRESS} == True
  SetCompressor /SOLID lzma
  SetCompressorDictSize 64
!else
  SetCompress off
!endif
SetDatablockOptimize off
RequestExecutionLevel user
ManifestDPIAware true
ManifestSupportedOS Win10
AllowSkipFiles off

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include Sections.nsh
!include WinVer.nsh

!define ENTRY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Myotome"
!define CLASSES "Software\Classes"

Name "Myotome"
Caption "Myotome ${VERSION} Setup"
BrandingText "Myotome ${VERSION}"
OutFile "${OUTPUT}"
InstallDir "$LOCALAPPDATA\Programs\Myotome"
InstallDirRegKey HKCU "${ENTRY}" "InstallLocation"
VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName "Myotome"
VIAddVersionKey FileDescription "Myotome Setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "MIT licence"

!define MUI_ICON "${BUILD}/myotome.ico"
!define MUI_UNICON "${BUILD}/myotome.ico"
!define MUI_WELCOMEFINISHPAGE_BITMAP "${BUILD}/panel.bmp"
!define MUI_COMPONENTSPAGE_NODESC
!define MUI_WELCOMEPAGE_TITLE "Install Myotome ${VERSION}"
!define MUI_WELCOMEPAGE_TEXT "Myotome takes musculoskeletal MRI to numbers for each muscle, bone or ligament.$\n$\n\
  It is installed for you alone, and needs neither administrator rights nor the internet. An earlier version is \
  replaced. Your projects are not touched.$\n$\n\
  Myotome is free software under the MIT licence. Its licence and those of its libraries are in the folder \
  that you install it to."
!define MUI_FINISHPAGE_TITLE "Myotome is installed"
!define MUI_FINISHPAGE_TEXT "You will find it in the Start menu. Help > Self-check shows whether everything works \
  on this computer."
!define MUI_FINISHPAGE_RUN "$INSTDIR\Myotome.exe"
!define MUI_FINISHPAGE_RUN_TEXT "Open Myotome now"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Myotome will be removed from this folder. Your projects and any other files of \
  yours stay, also if they are inside it."

!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_COMPONENTS
!define MUI_PAGE_CUSTOMFUNCTION_LEAVE CheckFolder
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English
; The archive is unpacked from its start, so what the wizard needs must lie there.
ReserveFile /plugin System.dll
ReserveFile /plugin nsDialogs.dll

Var Folder

!macro Refuse message
  MessageBox MB_OK|MB_ICONSTOP "${message}" /SD IDOK
  Abort
!macroend

!macro Announce
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=2000
  ${RefreshShellIcons}
!macroend

!macro Removal prefix
  ; Removes the copy of Myotome in $Folder: the files on its list, and the listed folders that are then empty.
  Function ${prefix}RemoveCopy
    ${IfNot} ${FileExists} "$Folder\${MANIFEST}"
      Return
    ${EndIf}
    ; A library cannot be opened for writing while a program has it loaded.
    ${DoWhile} ${FileExists} "$Folder\${LIBRARY}"
      ClearErrors
      FileOpen $0 "$Folder\${LIBRARY}" a
      ${IfNot} ${Errors}
        FileClose $0
        ${Break}
      ${EndIf}
      ${If} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION \
          "Myotome is still open. Let its jobs finish, close it, and press Retry." /SD IDCANCEL IDCANCEL`
        SetErrorLevel 2
        Abort "Myotome is still open, so nothing was changed."
      ${EndIf}
    ${Loop}

    DetailPrint "Removing the files of Myotome from $Folder"
    SetDetailsPrint none
    ExecWait '"$Folder\runtime\myotome-job.exe" "$Folder\runtime\user_path.py" remove'
    FileOpen $0 "$Folder\${MANIFEST}" r
    ${Do}
      FileReadUTF16LE $0 $1
      StrCpy $1 $1 -2
      ${If} $1 == ""
        ${Break}
      ${EndIf}
      Delete "$Folder\$1"
      RMDir "$Folder\$1"
    ${Loop}
    FileClose $0
    Delete "$Folder\${MANIFEST}"
    Delete "$Folder\Uninstall.exe"
    RMDir "$Folder"
    SetDetailsPrint both
  FunctionEnd
!macroend
!insertmacro Removal ""
!insertmacro Removal "un."

Function CheckFolder
  StrLen $0 $INSTDIR
  IntOp $0 $0 + ${LONGEST}
  ${If} $0 > 258
    !insertmacro Refuse "The path of this folder is too long for Windows. Choose a shorter one."
  ${EndIf}
  CreateDirectory $INSTDIR
  ClearErrors
  GetTempFileName $0 $INSTDIR
  ${If} ${Errors}
    !insertmacro Refuse "You may not write to $INSTDIR. Choose a folder of your own."
  ${EndIf}
  Delete $0
  RMDir $INSTDIR
FunctionEnd

Section "Myotome, in the Start menu"
  SectionIn RO
  Call CheckFolder
  ReadRegStr $Folder HKCU "${ENTRY}" "InstallLocation"
  ${If} $Folder != ""
    Call RemoveCopy
  ${EndIf}
  StrCpy $Folder $INSTDIR
  Call RemoveCopy

  ; The list comes first, so that installing again clears up after an interrupted installation.
  SetOutPath $INSTDIR
  File "${BUILD}/${MANIFEST}"

  DetailPrint "Copying the files of Myotome to $INSTDIR"
  SetDetailsPrint none
  File /r "${BUILD}/files/*"
  SetDetailsPrint both

  WriteUninstaller "$INSTDIR\Uninstall.exe"
  WriteRegStr HKCU "${ENTRY}" "DisplayName" "Myotome"
  WriteRegStr HKCU "${ENTRY}" "DisplayVersion" "${VERSION}"
  WriteRegStr HKCU "${ENTRY}" "DisplayIcon" "$INSTDIR\Myotome.exe"
  WriteRegStr HKCU "${ENTRY}" "InstallLocation" "$INSTDIR"
  WriteRegStr HKCU "${ENTRY}" "UninstallString" '"$INSTDIR\Uninstall.exe"'
  WriteRegStr HKCU "${ENTRY}" "QuietUninstallString" '"$INSTDIR\Uninstall.exe" /S'
  WriteRegDWORD HKCU "${ENTRY}" "EstimatedSize" ${KILOBYTES}
  WriteRegDWORD HKCU "${ENTRY}" "NoModify" 1
  WriteRegDWORD HKCU "${ENTRY}" "NoRepair" 1

  ; Shortcuts start in this folder, which keeps the program's own from being held open.
  SetOutPath $DOCUMENTS
  CreateShortcut "$SMPROGRAMS\Myotome.lnk" "$INSTDIR\Myotome.exe"
  Delete "$DESKTOP\Myotome.lnk"
  WriteRegStr HKCU "${CLASSES}\.myotome" "" "Myotome.Project"
  WriteRegStr HKCU "${CLASSES}\Myotome.Project" "" "Myotome project"
  WriteRegStr HKCU "${CLASSES}\Myotome.Project\DefaultIcon" "" "$INSTDIR\Myotome.exe,0"
  WriteRegStr HKCU "${CLASSES}\Myotome.Project\shell\open\command" "" '"$INSTDIR\Myotome.exe" "%1"'
SectionEnd

Section /o "A shortcut on the desktop" Desktop
  CreateShortcut "$DESKTOP\Myotome.lnk" "$INSTDIR\Myotome.exe"
SectionEnd

Section "The command 'myotome' in terminals"
  ExecWait '"$INSTDIR\runtime\myotome-job.exe" "$INSTDIR\runtime\user_path.py" add'
SectionEnd

Section "-Announce"
  !insertmacro Announce
SectionEnd

Function .onInit
  ${IfNot} ${AtLeastWin10}
    !insertmacro Refuse "Myotome needs Windows 10 or later."
  ${EndIf}
  ${GetParameters} $0
  ClearErrors
  ${GetOptions} $0 "/DESKTOP" $1
  ${IfNot} ${Errors}
  ${OrIf} ${FileExists} "$DESKTOP\Myotome.lnk"
    !insertmacro SelectSection ${Desktop}
  ${EndIf}
FunctionEnd

Section "Uninstall"
  StrCpy $Folder $INSTDIR
  Call un.RemoveCopy
  RMDir /r "$LOCALAPPDATA\Myotome\gpu-builds"
  RMDir "$LOCALAPPDATA\Myotome"
  Delete "$SMPROGRAMS\Myotome.lnk"
  Delete "$DESKTOP\Myotome.lnk"
  DeleteRegKey HKCU "${CLASSES}\.myotome"
  DeleteRegKey HKCU "${CLASSES}\Myotome.Project"
  DeleteRegKey HKCU "${ENTRY}"
  !insertmacro Announce
SectionEnd
