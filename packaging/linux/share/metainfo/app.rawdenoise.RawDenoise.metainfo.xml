<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>app.rawdenoise.RawDenoise</id>
  <!-- AppStream requires this. It covers only this file. -->
  <metadata_license>CC0-1.0</metadata_license>
  <name>RawDenoise</name>
  <summary>Remove noise from camera RAW files</summary>
  <description>
    <p>
      RawDenoise removes noise from camera RAW files and writes DNGs that your editor treats like the originals. Compare
      before and after at 100%, then save one photo or a whole card.
    </p>
    <p>It needs no graphics card and no network, and it can learn your own camera from a few tripod shots.</p>
  </description>
  <launchable type="desktop-id">app.rawdenoise.RawDenoise.desktop</launchable>
  <provides>
    <binary>rawdenoise-gui</binary>
    <binary>rawdenoise</binary>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
