-- Denoises the selected photos with RawDenoise, then imports each result and groups it with its source.
-- docs/workflow-scripts.md describes the set-up.

local dt = require "darktable"

local NAME = "rawdenoise"
local IS_WINDOWS = dt.configuration.running_os == "windows"
local MAX_COMMAND_LENGTH = 7000 -- cmd.exe takes 8191 characters, including the redirections
local JSON_ESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

-- Return `text` as one literal argument for the system's shell.
local function quote_argument(text)
  if IS_WINDOWS then -- cmd.exe expands %NAME% even between quotes
    return '"' .. text:gsub('"', '""'):gsub("%%", '"^%%"') .. '"'
  end
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local function take_file_content(path)
  local file = io.open(path, "rb")
  if not file then return "" end
  local content = file:read("a")
  file:close()
  os.remove(path)
  return content
end

-- Decode the ASCII content of a JSON string. \udc80 to \udcff stand for the bytes of a name that is not UTF-8.
local function decode_json_string(text)
  text = text:gsub("\\u(d[89ab]%x%x)\\u(d[c-f]%x%x)", function(high, low)
    return utf8.char(0x10000 + (tonumber(high, 16) - 0xD800 << 10) + tonumber(low, 16) - 0xDC00)
  end)
  return (text:gsub("\\(.)(%x?%x?%x?%x?)", function(letter, digits)
    if letter ~= "u" then return (JSON_ESCAPES[letter] or letter) .. digits end
    local code = tonumber(digits, 16)
    return code >= 0xDC80 and code <= 0xDCFF and string.char(code - 0xDC00) or utf8.char(code)
  end))
end

-- Return the string values of each object that `rawdenoise denoise --json` printed, in order.
local function parse_outcomes(json)
  local outcomes = {}
  json = json:gsub('\\([\\"])', function(character) return ("\\u%04x"):format(character:byte()) end)
  for key, value in json:gmatch('"(%a+)":%s*"([^"]*)"') do
    if key == "source" then table.insert(outcomes, {}) end -- the first key of each object
    outcomes[#outcomes][key] = decode_json_string(value)
  end
  return outcomes
end

local function get_image_path(image)
  return image.path .. (IS_WINDOWS and "\\" or "/") .. image.filename
end

-- Return the commands for `images`, each with its images by path. Duplicates of a photo share one path.
local function build_commands(images)
  local program, preset = dt.preferences.read(NAME, "program", "string"), dt.preferences.read(NAME, "preset", "string")
  local prefix = quote_argument(program ~= "" and program or "rawdenoise") .. " denoise --json"
  if preset ~= "" then prefix = prefix .. " " .. quote_argument("--preset=" .. preset) end
  local commands, seen_paths = {}, {}
  for _, image in ipairs(images) do
    local path = get_image_path(image)
    if not seen_paths[path] then
      seen_paths[path] = true
      local argument, command = " " .. quote_argument(path), commands[#commands]
      if not command or #command.line + #argument > MAX_COMMAND_LENGTH then
        command = { line = prefix .. " --", images = {} }
        table.insert(commands, command)
      end
      command.line, command.images[path] = command.line .. argument, image
    end
  end
  return commands
end

-- Return the outcomes, and the text of stderr.
local function run_command(line)
  local stem = ("%s/%s-%x"):format(dt.configuration.cache_dir, NAME, math.random(1 << 48))
  line = ("%s >%s 2>%s"):format(line, quote_argument(stem .. ".json"), quote_argument(stem .. ".txt"))
  dt.control.execute(IS_WINDOWS and '"' .. line .. '"' or line) -- cmd.exe strips the outer quotes
  return parse_outcomes(take_file_content(stem .. ".json")), take_file_content(stem .. ".txt")
end

local function import_result(path, source_image)
  local result_image = dt.database.import(path)
  result_image:group_with(source_image)
  result_image:make_group_leader()
end

local function denoise_images(images)
  if #images == 0 then return dt.print("RawDenoise: select some photos first") end
  local job = dt.gui.create_job("RawDenoise: denoising", false)
  local imported_count, errors = 0, {}
  for _, command in ipairs(build_commands(images)) do
    local outcomes, stderr = run_command(command.line)
    if #outcomes == 0 then -- the program or the preset is missing, so the other commands would fail too
      table.insert(errors, stderr:match("([^\r\n]+)%s*$") or "the program printed nothing")
      break
    end
    for _, outcome in ipairs(outcomes) do
      local message = outcome.error
      if outcome.result then
        local succeeded, cause = pcall(import_result, outcome.result, command.images[outcome.source])
        if succeeded then imported_count = imported_count + 1 else message = tostring(cause) end
      end
      if message then table.insert(errors, outcome.source .. ": " .. message) end
    end
  end
  job.valid = false
  for _, message in ipairs(errors) do dt.print_error(message) end
  local summary = ("RawDenoise: %d imported"):format(imported_count)
  dt.print(#errors == 0 and summary or ("%s, %d failed. %s"):format(summary, #errors, errors[1]))
end

dt.preferences.register(NAME, "program", "string", "RawDenoise: program",
  "The whole path of the rawdenoise command. Leave it empty if that is on the PATH.", "")
dt.preferences.register(NAME, "preset", "string", "RawDenoise: preset",
  "The name of a RawDenoise preset. Leave it empty for the defaults and the automatic presets.", "")
dt.gui.libs.image.register_action(NAME, "RawDenoise", function(_, images) denoise_images(images) end,
  "Denoise the selected photos, then import the results and group them with their originals")
dt.register_event(NAME, "shortcut", function() denoise_images(dt.gui.action_images) end, "RawDenoise")
